// The parts of loadguard.status and loadguard.suggest_thresholds() that plain SQL cannot do.
#include "commands/health.hpp"
#include "commands/past_load.hpp"
#include "commands/relation_array.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "pg/result_set.hpp"
#include "table/blocks.hpp"

extern "C" {
#include "storage/lmgr.h"
#include "utils/array.h"
}

namespace loadguard {
namespace {

int64 open_rejects_in(Oid reject_table, Oid target) {
    if (has_no_pages(reject_table)) return 0;
    pg::Query count(format("SELECT count(*) FROM ONLY {} WHERE resolved_by_load_id IS NULL",
                           pg::qualified_name(reject_table)));
    int64 open = 0;
    as_reader_of(target, [&] { open = count.planned(pg::Planning::ByIndex).int64_value().value_or(0); });
    return open;
}

// Nothing if that would have to wait. The rollback lets go of the locks, of which a thousand tables would
// take more than the server has.
std::optional<int64> open_rejects_at_once(Oid reject_table, Oid target) {
    std::optional<int64> open;
    const std::optional<Error> error = pg::rehearse([&] {
        if (!pg::call(ConditionalLockRelationOid, reject_table, AccessShareLock) ||
            pg::relation_kind(reject_table) == '\0' || pg::relation_kind(target) == '\0')
            return;
        // For its indexes.
        pg::with_settings({{"lock_timeout", "1ms"}}, [&] { open = open_rejects_in(reject_table, target); });
    });
    if (error && error->sqlstate != ERRCODE_LOCK_NOT_AVAILABLE) throw Error(*error);
    return open;
}

// Oldest first.
Datum recent_changes(const std::vector<RecentLoad>& successes) {
    constexpr int kBars = 10;
    Datum counts[kBars];
    const int count = std::min(count_of(successes), kBars);
    for (int i = 0; i < count; i++) counts[count - 1 - i] = Int64GetDatum(successes[i].changed);
    return pg::call([&] {
        return PointerGetDatum(
            construct_array(counts, count, INT8OID, sizeof(int64), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
    });
}

pg::Row status_row(const TableHealth& table) {
    enum {
        kTarget,
        kName,
        kOutcome,
        kSucceededAt,
        kChanges,
        kUnusual,
        kHealth,
        kBlockedBy,
        kDataAsOf,
        kWidth
    };
    const pg::Row row = pg::Row::allocate(kWidth);
    row.set(kTarget, ObjectIdGetDatum(table.table));
    row.set_text(kName, table.name);
    if (table.last) row.set_text(kOutcome, status_name(table.last->status));
    if (!table.successes.empty()) {
        const RecentLoad& success = table.successes.front();
        row.set_int64(kSucceededAt, success.ended_at);
        row.set(kChanges, recent_changes(table.successes));
        if (success.data_as_of) row.set_int64(kDataAsOf, *success.data_as_of);
    }
    row.set(kUnusual, BoolGetDatum(is_unusual(table)));
    row.set_text(kHealth, health_name(table.health));
    std::vector<Oid> roots;
    std::copy_if(table.blocked_by.begin(), table.blocked_by.end(), std::back_inserter(roots), can_read);
    if (table.health == Health::Blocked) row.set(kBlockedBy, relation_array(roots));
    return row;
}

}  // namespace

SQL_FUNCTION(loadguard_open_rejects) {
    const Target target = readable_target(pg::Arguments(fcinfo).required_relation("target"));
    if (target.artefact(Artefact::Reject) == InvalidOid) PG_RETURN_NULL();
    return Int64GetDatum(open_rejects_in(target.artefact(Artefact::Reject), target.relation));
}

SQL_FUNCTION(loadguard_open_rejects_unless_locked) {
    const Oid target = PG_GETARG_OID(0);
    if (!can_read(target)) PG_RETURN_NULL();
    Oid reject_table = InvalidOid;
    pg::catalog("SELECT reject_table FROM loadguard.registry WHERE target = $1",
                {pg::Param::relation(target)}, [&](pg::Row row) { reject_table = row.as_oid(0); });
    const std::optional<int64> open =
        reject_table != InvalidOid ? open_rejects_at_once(reject_table, target) : std::nullopt;
    if (!open) PG_RETURN_NULL();
    return Int64GetDatum(*open);
}

SQL_FUNCTION(loadguard_table_status) {
    pg::ResultSet result(fcinfo);
    for (const TableHealth& table : read_health()) {
        if (table.is_readable) result.add(status_row(table));
    }
    return 0;
}

SQL_FUNCTION(loadguard_suggest_thresholds) {
    const Target target = readable_target(pg::Arguments(fcinfo).required_relation("target"));
    pg::ResultSet result(fcinfo);
    pg::Query suggestion("SELECT * FROM loadguard.threshold_suggestion($1)", {target.id});
    pg::as_extension_owner([&] { result.add_all(suggestion); });
    PG_RETURN_VOID();
}

}  // namespace loadguard
