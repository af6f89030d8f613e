#include "load/change_estimates.hpp"

#include "pg/names.hpp"
#include "pg/startup.hpp"

extern "C" {
#include "access/table.h"
#include "catalog/pg_statistic.h"
#include "utils/selfuncs.h"
}

namespace loadguard {
namespace {

struct WrittenChange {
    const Target& target;
    const Counts& counts;
};

const WrittenChange* written_change = nullptr;
get_relation_stats_hook_type next_relation_stats = nullptr;

// The pg_statistic.stadistinct by which one value of the column selects this load's rows. A negative one is a
// share of the table's rows.
std::optional<float4> distinct_values(Oid relation, AttrNumber column) {
    const auto& [target, counts] = *written_change;
    const auto is_named = [&](const char* name) { return pg::call(get_attnum, relation, name) == column; };
    const auto at_least_one = [](int64 count) { return static_cast<float4>(std::max<int64>(count, 1)); };
    if (relation == target.artefact(Artefact::History) && is_named("ended_by_load_id"))
        return -1 / at_least_one(counts.updated + counts.deleted);
    if (!is_named(kRowLoadId) || pg::partition_root(relation) != target.relation) return std::nullopt;
    const int64 written = counts.inserted + counts.updated + (target.is_psa ? counts.deleted : 0);
    return at_least_one(counts.target_rows) / at_least_one(written);
}

HeapTuple statistics_row(float4 distinct) {
    const pg::Row row = pg::Row::allocate(Natts_pg_statistic);
    for (int column = 0; column < Anum_pg_statistic_stanumbers1 - 1; column++) row.set(column, 0);
    row.set(Anum_pg_statistic_stadistinct - 1, Float4GetDatum(distinct));
    return pg::call([&] {
        Relation statistics = table_open(StatisticRelationId, AccessShareLock);
        HeapTuple tuple = heap_form_tuple(RelationGetDescr(statistics), row.values, row.nulls);
        table_close(statistics, AccessShareLock);
        return tuple;
    });
}

bool supply_statistics(PlannerInfo* root, RangeTblEntry* entry, AttrNumber column, VariableStatData* data) {
    const auto supply = [&] {
        const std::optional<float4> distinct = distinct_values(entry->relid, column);
        if (!distinct) return false;
        data->statsTuple = statistics_row(*distinct);
        data->freefunc = heap_freetuple;
        data->acl_ok = true;
        return true;
    };
    if (written_change != nullptr && entry->rtekind == RTE_RELATION && column > 0 && pg::entry(supply))
        return true;
    return next_relation_stats != nullptr && next_relation_stats(root, entry, column, data);
}

const AtLibraryLoad install_statistics_hook([] {
    next_relation_stats = std::exchange(get_relation_stats_hook, supply_statistics);
});

}  // namespace

void with_change_estimates(const Target& target, const Counts& counts, Action action) {
    const WrittenChange change{target, counts};
    const Override<const WrittenChange*> current(written_change, &change);
    action();
}

}  // namespace loadguard
