#include "table/pruning.hpp"

#include "pg/fast_paths.hpp"
#include "pg/names.hpp"

extern "C" {
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/partcache.h"
}

namespace loadguard {
namespace {

// The planner looks at each value again for each partition that is left.
constexpr size_t kMostPruningValues = 256;

// As an array. Nothing if there are too many.
std::optional<Datum> values_in(pg::RowStore& rows, int field, Oid type) {
    int16 length = 0;
    bool by_value = false;
    char alignment = 0;
    pg::call(get_typlenbyvalalign, type, &length, &by_value, &alignment);
    std::vector<Datum> values;
    for (int64 position = 0; position < rows.size(); position++) {
        const Datum value = rows.at(position).values[field];
        if (!values.empty() && pg::call(datumIsEqual, values.back(), value, by_value, length)) continue;
        if (values.size() == kMostPruningValues) return std::nullopt;
        values.push_back(pg::call(datumCopy, value, by_value, length));
    }
    return PointerGetDatum(
        pg::call(construct_array, values.data(), count_of(values), type, length, by_value, alignment));
}

}  // namespace

std::string pruning_sql(const TableDesc& desc, const Key& key, const std::string& prefix, pg::RowStore& rows,
                        Callback<int(int)> field_of, std::vector<pg::Param>& parameters) {
    if (!desc.is_partitioned() || !pg::takes_fast_path(true)) return "true";
    const PartitionKeyData* partitioning = pg::call(RelationGetPartitionKey, desc.relation);
    const std::vector<AttrNumber> numbers(partitioning->partattrs,
                                          partitioning->partattrs + partitioning->partnatts);
    Strings conditions = {"true"};
    for (const KeyPart& part : key.parts) {
        const Column& column = desc.columns[part.column];
        const Oid array_type = pg::call(get_array_type, column.base_type);
        if (!contains(numbers, column.number) || array_type == InvalidOid) continue;
        const std::optional<Datum> values = values_in(rows, field_of(part.column), column.base_type);
        if (!values) continue;
        parameters.emplace_back(array_type, *values, false);
        const std::string any = format("ANY (${}{})", parameters.size(), pg::collate_sql(part.collation));
        conditions.push_back(pg::operator_sql(prefix + pg::quote_name(column.name), column.type,
                                              part.equality, any, part.type));
    }
    return join(conditions, " AND ");
}

}  // namespace loadguard
