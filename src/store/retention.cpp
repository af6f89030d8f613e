#include "store/retention.hpp"

#include <set>

#include "catalog/held.hpp"
#include "table/blocks.hpp"
#include "table/identity.hpp"

namespace loadguard {
namespace {

void as_owner(const Target& target, Action action) {
    // A superuser purges everybody's tables, and must never run their triggers as itself.
    superuser() ? pg::as_role(pg::relation_owner(target.relation), action)
                : as_owner_of(target.relation, action);
}

constexpr const char* kArrivedAtSql = "(_lg_event ->> 'arrived_at')::bigint";

// The latest load that ended by then, or 0.
int64 last_load_by(const Target& target, TimestampTz cutoff) {
    int64 load_id = 0;
    pg::catalog(
        "SELECT load_id FROM loadguard.loads WHERE target_id = $1 AND ended_at <= $2 ORDER BY load_id DESC "
        "LIMIT 1",
        {target.id, pg::Param::instant(cutoff)}, [&](pg::Row row) { load_id = row.as_int64(0); });
    return load_id;
}

// The undo of an undo closes again what the first load closed, so that one is marked with it.
void mark_as_purged(const Target& target, const std::set<int64>& closers) {
    pg::catalog(
        "WITH RECURSIVE purged (load_id) AS (SELECT unnest($2::bigint[]) UNION SELECT undo.of_load_id"
        "  FROM purged JOIN loadguard.loads redo USING (load_id)"
        "  JOIN loadguard.loads undo ON undo.load_id = redo.of_load_id"
        "  WHERE redo.action = 'undo' AND undo.action = 'undo')"
        " UPDATE loadguard.loads SET is_purged = true WHERE target_id = $1 AND load_id IN (TABLE purged)",
        {target.id, strings_of(closers, to_piece<int64>)});
}

// The log may be kept for a shorter time than the history, which names its loads too.
int64 last_load_in_history_by(const Target& target, TimestampTz cutoff) {
    pg::Query latest(format("SELECT ended_by_load_id::bigint FROM ONLY {} WHERE row_deleted_at < $1"
                            " ORDER BY row_deleted_at DESC LIMIT 1",
                            target.artefact_name(Artefact::History)),
                     {pg::Param::instant(cutoff)});
    int64 load_id = 0;
    as_owner(target, [&] { load_id = latest.int64_value().value_or(0); });
    return std::max(load_id, last_load_by(target, cutoff));
}

// Deletes the rejects or tombstones that meet a condition, in which $1 is the limit. Those of a change that
// is still held belong to its review, and stay. A load that closed one can no longer be undone.
int64 purge_events(const Target& target, Artefact artefact, const std::string& condition, int64 limit) {
    if (target.artefact(artefact) == InvalidOid || has_no_pages(target.artefact(artefact))) return 0;
    pg::Query query(format("DELETE FROM ONLY {} WHERE load_id <> ALL ($2::bigint[]) AND {} RETURNING "
                           "nullif(resolved_by_load_id, load_id)::bigint",
                           target.artefact_name(artefact), condition),
                    {limit, strings_of(held_loads(target.id), to_piece<int64>)});
    std::set<int64> closers;
    int64 rows = 0;
    as_owner(target, [&] {
        rows = query.for_each([&](pg::Row row) {
            if (!row.nulls[0]) closers.insert(row.as_int64(0));
        });
    });
    if (!closers.empty()) mark_as_purged(target, closers);
    return rows;
}

void purge_tombstones_of_history(const Target& target, TimestampTz cutoff) {
    if (target.artefact(Artefact::Reject) == InvalidOid) return;
    purge_events(target, Artefact::Tombstone, "resolved_by_load_id <= $1 AND resolved_by_load_id <> load_id",
                 last_load_in_history_by(target, cutoff));
    // What has no position stays while a reject is there that it could hold back.
    pg::Query oldest(
        format("SELECT min({}) FROM ONLY {}", kArrivedAtSql, target.artefact_name(Artefact::Reject)));
    as_owner(target, [&] { cutoff = std::min(cutoff, oldest.int64_value().value_or(cutoff)); });
    purge_events(target, Artefact::Tombstone,
                 "load_id <= $1 AND (_lg_event ->> 'kind' = 'absence' OR resolved_by_load_id = load_id)",
                 last_load_in_history_by(target, cutoff));
}

}  // namespace

int64 purge_history(const Target& target, TimestampTz cutoff) {
    if (target.artefact(Artefact::History) == InvalidOid) return 0;
    purge_tombstones_of_history(target, cutoff);
    pg::Query query(
        format("DELETE FROM ONLY {} WHERE row_deleted_at <= $1 RETURNING row_deleted_at::timestamptz",
               target.artefact_name(Artefact::History)),
        {pg::Param::instant(cutoff)});
    int64 rows = 0;
    TimestampTz newest = DT_NOBEGIN;
    as_owner(target, [&] {
        rows = query.for_each([&](pg::Row row) { newest = std::max(newest, row.as_int64(0)); });
    });
    if (rows == 0) return 0;
    pg::catalog(
        "UPDATE loadguard.target_state SET history_purged_until = greatest(history_purged_until, $2)"
        " WHERE target_id = $1",
        {target.id, pg::Param::instant(newest)});
    return rows;
}

// A reject stays while the load that closed it is young enough to be undone. One that was closed by hand may
// name no load.
int64 purge_rejects(const Target& target, TimestampTz cutoff) {
    const int64 latest = last_load_by(target, DT_NOEND);
    return purge_events(target, Artefact::Reject,
                        format("load_id <= $1 AND resolved_by_load_id NOT BETWEEN $1 + 1 AND {}", latest),
                        last_load_by(target, cutoff));
}

void purge_remembered_deletes(const Target& target, TimestampTz cutoff) {
    purge_events(target, Artefact::Tombstone,
                 format("resolved_by_load_id IS NULL AND _lg_event ->> 'kind' <> 'absence' AND {} <= $1",
                        kArrivedAtSql),
                 cutoff);
}

}  // namespace loadguard
