#include "derive/distinct_rows.hpp"

#include "pg/varlena.hpp"

extern "C" {
#include "utils/datum.h"
}

namespace loadguard::derive {
namespace {

enum { kPlace, kHigh, kLow, kCount, kValues };

pg::RowSorter sorter_by_hash(TupleDesc description) {
    const pg::Fields own = {{"place", INT8OID}, {"high", INT8OID}, {"low", INT8OID}, {"count", INT8OID}};
    pg::SortKeys keys;
    for (const int column : {kPlace, kHigh, kLow}) keys.push_back(pg::default_order(column, own[column]));
    return {pg::describe(joined(own, pg::fields_of(description))), keys, pg::MemoryUse::Sort};
}

// A tuple id if there is one, as that says most about where the row is.
int column_to_order_by(TupleDesc description) {
    for (int i = 0; i < description->natts; i++) {
        if (TupleDescAttr(description, i)->atttypid == TIDOID) return i;
    }
    return 0;
}

// Of a value that is passed by value. The rest of a Datum depends on where it came from.
Datum significant_bits(Datum value, const FormData_pg_attribute& column) {
    return value << (8 * (sizeof(Datum) - column.attlen));
}

// A number that is near for values that are near in an index or a table.
int64 place_of(Datum value, const FormData_pg_attribute& column) {
    if (column.attbyval) return static_cast<int64>(significant_bits(value, column));
    if (column.atttypid == TIDOID) {
        // In the very order of a scan, so that a sum of floats comes out as in a full load.
        auto* address = reinterpret_cast<ItemPointer>(DatumGetPointer(value));
        return int64{ItemPointerGetBlockNumberNoCheck(address)} << 16 |
               ItemPointerGetOffsetNumberNoCheck(address);
    }
    const std::string_view bytes =
        column.attlen == -1 ? pg::call(pg::bytes_of, value)
                            : std::string_view(DatumGetPointer(value), std::max<int>(column.attlen, 0));
    uint64 start = 0;
    for (size_t i = 0; i < sizeof(start); i++)
        start = start << 8 | (i < bytes.size() ? static_cast<uint8>(bytes[i]) : 0);
    return static_cast<int64>(start);
}

}  // namespace

Hash128 RowHasher::of(pg::Row row) {
    bytes_.clear();
    pg::call([&] {
        for (int i = 0; i < description_->natts; i++) {
            bytes_.add_little_endian(row.nulls[i]);
            if (row.nulls[i]) continue;
            const FormData_pg_attribute& column = *TupleDescAttr(description_, i);
            const Datum value = row.values[i];
            if (column.attbyval) {
                bytes_.add_little_endian(significant_bits(value, column));
                continue;
            }
            const std::string_view bytes =
                column.attlen == -1
                    ? pg::bytes_of(value)
                    : std::string_view(DatumGetPointer(value), datumGetSize(value, false, column.attlen));
            bytes_.add_little_endian(static_cast<uint32>(bytes.size()));
            bytes_.add(bytes);
        }
    });
    return hash_bytes128(bytes_.view(), seed_);
}

DistinctRows::DistinctRows(TupleDesc description)
    : description_(description),
      ordered_by_(column_to_order_by(description)),
      hasher_(description, random_seed()),
      sorter_(sorter_by_hash(description)),
      row_(pg::Row::allocate(kValues + description->natts)) {}

void DistinctRows::add(pg::Row row, int64 count) {
    const Hash128 hash = hasher_.of(row);
    const bool has_place = description_->natts > 0 && !row.nulls[ordered_by_];
    row_.set_int64(
        kPlace, has_place ? place_of(row.values[ordered_by_], *TupleDescAttr(description_, ordered_by_)) : 0);
    row_.set_int64(kHigh, static_cast<int64>(hash.high));
    row_.set_int64(kLow, static_cast<int64>(hash.low));
    row_.set_int64(kCount, count);
    row_.from(kValues).take_all(row, description_->natts);
    // Rows come from lookups with scratch of their own, which would take the sort's files with it.
    const Override<ResourceOwner> owner(CurrentResourceOwner, owner_);
    sorter_.add(row_);
}

void DistinctRows::drain(Callback<void(pg::Row, int64)> visit) {
    pg::KeptRow first(description_);
    std::optional<std::pair<int64, int64>> hash;
    int64 count = 0;
    sorter_.drain([&](pg::Row row) {
        if (hash != std::pair(row.as_int64(kHigh), row.as_int64(kLow))) {
            if (count != 0) visit(first.row(), std::exchange(count, 0));
            hash = {row.as_int64(kHigh), row.as_int64(kLow)};
            first.keep(row.from(kValues));
        }
        count += row.as_int64(kCount);
    });
    if (count != 0) visit(first.row(), count);
}

void DistinctRows::drain_into(pg::RowStore& rows) {
    drain([&](pg::Row row, int64) { rows.add(row); });
}

}  // namespace loadguard::derive
