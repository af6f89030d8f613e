#include "catalog/state.hpp"

#include "catalog/held.hpp"
#include "pg/names.hpp"

extern "C" {
#include "access/twophase.h"
#include "access/xact.h"
#include "pgstat.h"
#include "utils/snapmgr.h"
}

namespace loadguard {
namespace {

const PgBackendStatus& backend_status(int number) {
#if PG_VERSION_NUM >= 160000
    return pg::call(pgstat_get_local_beentry_by_index, number)->backendStatus;
#else
    return pg::call(pgstat_fetch_stat_local_beentry, number)->backendStatus;
#endif
}

bool may_write_rows(const PgBackendStatus& backend) {
    return backend.st_databaseid == MyDatabaseId && backend.st_procpid != MyProcPid &&
           backend.st_backendType != B_AUTOVAC_WORKER;
}

// Read from shared memory, because pg_stat_activity hides other roles' transactions.
std::optional<TimestampTz> earliest_running_start() {
    // Taken first: a transaction that the loop misses starts later. now() in the caller's is earlier still.
    TimestampTz earliest = std::min(GetCurrentTransactionStartTimestamp(), GetCurrentTimestamp());

    pg::call(pgstat_clear_backend_activity_snapshot);
    const int backends = pg::call(pgstat_fetch_stat_numbackends);
    for (int number = 1; number <= backends; number++) {
        const PgBackendStatus& backend = backend_status(number);
        if (!may_write_rows(backend)) continue;
        if (backend.st_state == STATE_DISABLED) return std::nullopt;
        if (backend.st_xact_start_timestamp != 0)
            earliest = std::min(earliest, backend.st_xact_start_timestamp);
        // Every transaction in a string of statements takes its now() from when the string arrived.
        const bool in_statement = backend.st_state == STATE_RUNNING && backend.st_backendType == B_BACKEND;
        if (in_statement) earliest = std::min(earliest, backend.st_activity_start_timestamp);
    }
    return earliest;
}

// Above READ COMMITTED the snapshot is older, and a transaction that has ended since has left no trace of its
// start.
bool has_missed_a_commit() {
    if (!IsolationUsesXactSnapshot()) return false;
    const SnapshotData own = *pg::call(GetTransactionSnapshot);
    const SnapshotData latest = *pg::call(GetLatestSnapshot);
    return own.xmax != latest.xmax || own.xcnt != latest.xcnt;
}

}  // namespace

TargetState read_state(int64 target_id, Snapshot snapshot) {
    TargetState state;
    const auto read = [&](pg::Row row) {
        state = {row.optional_int64(0),
                 row.optional_int64(1),
                 row.as_int64(2),
                 row.optional_text(3),
                 row.optional_text(4),
                 row.as_int64(5),
                 row.as_int64(6),
                 {},
                 {}};
        if (!row.nulls[7]) state.supplied_columns = pg::datum_text_array(row.values[7], "supplied_columns");
        if (!row.nulls[8]) state.undone_loads = pg::datum_text_array(row.values[8], "undone_loads");
        state.snapshot_start = row.as_int64(9);
    };
    pg::as_extension_owner([&] {
        pg::Query(
            "SELECT load_id, stamped_at, bookmark_at, watermark, newest_record, target_rows, target_blocks,"
            " supplied_columns, undone_loads::text[], snapshot_start FROM loadguard.target_state WHERE "
            "target_id = $1",
            {target_id})
            .under(snapshot)
            .for_each(read);
    });
    return state;
}

void write_state(int64 target_id, const TargetState& state) {
    const std::vector<pg::Param> values = {target_id,
                                           state.load_id,
                                           pg::Param::instant(state.stamped_at),
                                           pg::Param::instant(state.bookmark_at),
                                           state.watermark,
                                           state.newest_record,
                                           state.target_rows,
                                           state.target_blocks,
                                           state.supplied_columns,
                                           state.undone_loads,
                                           pg::Param::instant(state.snapshot_start)};
    const int64 updated = pg::catalog(
        "UPDATE loadguard.target_state SET (load_id, stamped_at, bookmark_at, watermark, newest_record,"
        " target_rows, target_blocks, supplied_columns, undone_loads, snapshot_start)"
        " = ($2, $3, $4, $5, $6, $7, $8, $9, $10::bigint[], $11)"
        " WHERE target_id = $1",
        values);
    if (updated == 0)
        pg::catalog(
            "INSERT INTO loadguard.target_state VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10::bigint[], "
            "$11)",
            values);
}

void forget_state(int64 target_id) {
    pg::catalog("DELETE FROM loadguard.target_state WHERE target_id = $1", {target_id});
    pg::catalog("DELETE FROM loadguard.added_columns WHERE target_id = $1", {target_id});
    forget_held(target_id);
}

std::optional<TimestampTz> history_purged_until(int64 target_id) {
    std::optional<TimestampTz> until;
    pg::catalog("SELECT history_purged_until FROM loadguard.target_state WHERE target_id = $1", {target_id},
                [&](pg::Row row) { until = row.optional_int64(0); });
    return until;
}

void note_new_history(int64 target_id, const std::string& table_name, bool has_rows) {
    pg::catalog(
        "UPDATE loadguard.target_state SET history_purged_until = greatest(now(), loaded.until)"
        " FROM (SELECT max(stamped_at) FROM loadguard.loads WHERE table_name = $2) loaded (until)"
        " WHERE target_id = $1 AND (loaded.until IS NOT NULL OR $3)",
        {target_id, table_name, has_rows});
}

std::optional<TimestampTz> bookmark_horizon() {
    // In this order, so that a transaction being prepared right now is seen in one place or the other.
    const std::optional<TimestampTz> earliest = earliest_running_start();
    const bool any_prepared =
        max_prepared_xacts > 0 &&
        pg::catalog("SELECT FROM pg_prepared_xacts WHERE database = current_database()", {}) > 0;
    if (!earliest || any_prepared || has_missed_a_commit()) return std::nullopt;
    return *earliest - 1;
}

}  // namespace loadguard
