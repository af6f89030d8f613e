#include "catalog/load_log.hpp"

#include "catalog/checks.hpp"
#include "catalog/file_log.hpp"
#include "catalog/row_lookup.hpp"
#include "pg/function.hpp"
#include "pg/lock_kind.hpp"
#include "pg/names.hpp"
#include "upgrade/old_catalog.hpp"

extern "C" {
#include "access/xlog.h"
#include "catalog/pg_extension.h"
#include "commands/async.h"
#include "storage/lock.h"
}

namespace loadguard {
namespace {

constexpr RowIndex kLoads{"loads", "loads_pkey"}, kRunningLoads{"loads", "loads_target_id_idx"};

LOCKTAG running_tag(int64 load_id) {
    LOCKTAG tag;
    SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ExtensionRelationId, static_cast<uint32>(load_id),
                       pg::kRunningLock);
    return tag;
}

bool is_claimed(int64 load_id) {
    const LOCKTAG tag = running_tag(load_id);
    return pg::call([&] {
#if PG_VERSION_NUM >= 170000
        if (LockHeldByMe(&tag, ExclusiveLock, false)) return true;
#else
        if (LockHeldByMe(&tag, ExclusiveLock)) return true;
#endif
        if (LockAcquire(&tag, ShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL) return true;
        LockRelease(&tag, ShareLock, false);
        return false;
    });
}

pg::Param interval(int64 microseconds) { return {INTERVALOID, interval_datum(microseconds), false}; }

}  // namespace

const char* status_name(Status status) {
    constexpr const char* kNames[] = {"running", "succeeded", "aborted", "failed", "dry_run", "skipped"};
    return kNames[static_cast<int>(status)];
}

Datum interval_datum(int64 microseconds) {
    auto* span = pg::allocate<Interval>();
    span->time = microseconds;
    return IntervalPGetDatum(span);
}

void write_log(const LogEntry& entry) {
    const Counts& counts = entry.counts;
    const auto sqlstate =
        entry.sqlstate ? std::optional<std::string>(unpack_sql_state(*entry.sqlstate)) : std::nullopt;
    if (has_row(kLoads, entry.load_id))
        pg::catalog("DELETE FROM loadguard.loads WHERE load_id = $1", {entry.load_id});
    pg::catalog(
        "INSERT INTO loadguard.loads (load_id, target_id, table_name, table_owner, action, mode, run_by,"
        " started_at, ended_at, stamped_at, status, message, sqlstate, rows_staged, rows_inserted,"
        " rows_updated, rows_deleted, rows_unchanged, rows_rejected, target_rows, compare_time, check_time,"
        " apply_time, of_load_id, upsert_base, delete_base, bookmark_before, watermark_before, writer,"
        " storage, inserted_blocks, rows_stale, bookmark_after, watermark_after, generation, note, forced,"
        " is_dry_run, data_as_of, is_like_poll)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20,"
        " $21, $22, $23, $24, $25, $26, $27, $28, $29, $30, $31::bigint[], $32, $33, $34, $35, $36, $37, "
        "$38, $39, $40)",
        {entry.load_id,
         entry.target_id,
         entry.table_name,
         entry.table_owner,
         entry.action,
         entry.mode,
         pg::role_name(GetUserId()),
         pg::Param::instant(entry.started_at),
         pg::Param::instant(entry.ended_at),
         pg::Param::instant(entry.stamped_at),
         status_name(entry.status),
         entry.message,
         sqlstate,
         counts.staged,
         counts.inserted,
         counts.updated,
         counts.deleted,
         counts.unchanged,
         counts.rejected,
         counts.target_rows,
         interval(entry.times.compare),
         interval(entry.times.check),
         interval(entry.times.apply),
         entry.of_load_id,
         counts.upsert_base,
         counts.delete_base,
         pg::Param::instant(entry.before.bookmark_at),
         entry.before.watermark,
         entry.written_rows.writer(),
         entry.written_rows.storage(),
         entry.written_rows.inserted_blocks(),
         counts.stale,
         pg::Param::instant(entry.after.bookmark_at),
         entry.after.watermark,
         entry.before.generation,
         entry.note,
         entry.is_forced,
         entry.is_dry_run,
         pg::Param::instant(entry.data_as_of),
         entry.is_like_poll});
}

void finish_entry(LogEntry& entry) {
    entry.ended_at = GetCurrentTimestamp();
    write_log(entry);
    write_file_log(entry);
    write_check_results(entry.load_id, entry.checks);
    const std::string payload =
        format(R"({"load_id": {}, "status": "{}"})", entry.load_id, status_name(entry.status));
    pg::call(Async_Notify, "loadguard", payload.c_str());
}

void claim_running(int64 load_id) {
    const LOCKTAG tag = running_tag(load_id);
    pg::call(LockAcquire, &tag, ExclusiveLock, true, false);
}

void release_running(int64 load_id) {
    const LOCKTAG tag = running_tag(load_id);
    pg::call(LockRelease, &tag, ExclusiveLock, true);
}

bool was_interrupted(int64 load_id) {
    // A standby cannot see the primary's claims.
    if (pg::call(RecoveryInProgress) || is_claimed(load_id)) return false;
    // The load may have ended well since the caller's snapshot was taken.
    return pg::catalog("SELECT FROM loadguard.loads WHERE load_id = $1 AND status = 'running'", {load_id}) >
           0;
}

void fail_interrupted_loads(int64 target_id) {
    if (!has_row(kRunningLoads, target_id)) return;
    // Makes lasting what loadguard.load_log already shows, so that a standby and a dump have it too.
    std::vector<int64> running;
    pg::catalog("SELECT load_id FROM loadguard.loads WHERE target_id = $1 AND status = 'running'",
                {target_id}, [&](pg::Row row) { running.push_back(row.as_int64(0)); });
    for (const int64 load_id : running) {
        if (is_claimed(load_id)) continue;
        pg::catalog(
            "UPDATE loadguard.loads l SET (status, message, sqlstate) ="
            " (SELECT status, message, sqlstate FROM loadguard.load_log WHERE load_id = $1)"
            " WHERE load_id = $1 AND status = 'running'",
            {load_id});
    }
}

std::optional<int64> latest_holder(int64 target_id, Status status) {
    std::optional<int64> load_id;
    pg::catalog(
        "SELECT load_id FROM loadguard.loads WHERE target_id = $1 AND status COLLATE \"C\" = $2"
        " ORDER BY coalesce(ended_at, started_at) DESC, load_id DESC LIMIT 1",
        {target_id, status_name(status)}, [&](pg::Row row) { load_id = row.optional_int64(0); });
    return load_id ? std::optional(holder_of(*load_id)) : std::nullopt;
}

int64 holder_of(int64 load_id, Snapshot snapshot) {
    pg::Query query(
        "SELECT of_load_id FROM loadguard.loads WHERE load_id = $1 AND action = 'approve' AND status = "
        "'aborted'"
        " AND EXISTS (SELECT FROM loadguard.check_results WHERE load_id = $1)",
        {load_id});
    std::optional<int64> approved;
    pg::as_extension_owner([&] { approved = query.under(snapshot).int64_value(); });
    return approved ? holder_of(*approved, snapshot) : load_id;
}

void rename_in_log(int64 target_id, const std::string& table_name) {
    pg::catalog("UPDATE loadguard.loads SET table_name = $2 WHERE target_id = $1", {target_id, table_name});
    if (!is_catalog_old())
        pg::catalog("UPDATE loadguard.files SET table_name = $2 WHERE target_id = $1",
                    {target_id, table_name});
}

SQL_FUNCTION(loadguard_was_interrupted) { return BoolGetDatum(was_interrupted(PG_GETARG_INT64(0))); }

}  // namespace loadguard
