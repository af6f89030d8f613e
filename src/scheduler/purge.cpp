#include "scheduler/purge.hpp"

#include "catalog/load_log.hpp"
#include "catalog/watch.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "scheduler/claims.hpp"
#include "scheduler/process.hpp"
#include "scheduler/rejects.hpp"
#include "scheduler/restore.hpp"
#include "scheduler/settings.hpp"
#include "store/retention.hpp"
#include "upgrade/old_catalog.hpp"
#include "upgrade/upgrade.hpp"

namespace loadguard {
namespace {

using Cutoff = std::optional<TimestampTz>;

// What is older than these may go.
struct Expiry {
    Oid table;
    std::string name;
    Cutoff history, rejects, log, tombstones;
};

struct Purged {
    int64 history_rows = 0, reject_rows = 0, log_rows = 0;
};

Cutoff log_cutoff() {
    const std::optional<std::string> retention = log_retention();
    Cutoff cutoff;
    if (!retention) return cutoff;
    // One that reaches back before the calendar begins keeps everything.
    pg::attempt_on_data([&] {
        pg::catalog("SELECT clock_timestamp() - $1::interval", {retention},
                    [&](pg::Row row) { cutoff = row.as_int64(0); });
    });
    return cutoff;
}

// History stays until every table that reads it has. A reject's age is that of its log row, which
// therefore stays for as long.
std::vector<Expiry> read_expiries(Cutoff log) {
    std::vector<Expiry> expiries;
    pg::catalog(
        "WITH readers AS MATERIALIZED (SELECT depends_on, coalesce(s.bookmark_at, '-infinity') AS read_until"
        "  FROM loadguard.all_dependencies JOIN loadguard.registry USING (target)"
        "  LEFT JOIN loadguard.target_state s USING (target_id) WHERE all_dependencies.kind <> 'foreign_key'"
        "  UNION ALL SELECT input, read_until FROM loadguard.derived_reads)"
        " SELECT target, table_name,"
        " CASE WHEN history_retention IS NOT NULL THEN"
        "  least($1 - history_retention, (SELECT min(read_until) FROM readers WHERE depends_on = target))"
        " END, $1 - reject_retention,"
        " CASE WHEN $2 IS NOT NULL THEN least($2, $1 - reject_retention) END, $1 - tombstone_retention"
        " FROM loadguard.registry WHERE num_nonnulls(history_retention, reject_retention, "
        "tombstone_retention, $2) > 0"
        " ORDER BY target_id",
        {pg::Param::instant(GetCurrentTimestamp()), pg::Param::instant(log)}, [&](pg::Row row) {
            expiries.push_back({row.as_oid(0), row.as_text(1), row.optional_int64(2), row.optional_int64(3),
                                row.optional_int64(4), row.optional_int64(5)});
        });
    return expiries;
}

// With what their checks found. Returns how many loads.
int64 delete_loads(const char* condition, std::vector<pg::Param> params) {
    const std::string sql = format(
        "WITH gone AS (DELETE FROM loadguard.loads l WHERE started_at <= $1"
        "  AND coalesce(ended_at, started_at) <= $1 AND {} RETURNING load_id),"
        " checks AS (DELETE FROM loadguard.check_results WHERE load_id IN (TABLE gone)) SELECT FROM gone",
        condition);
    return pg::catalog(sql.c_str(), std::move(params));
}

int64 purge_log(const Target& target, TimestampTz cutoff) {
    fail_interrupted_loads(target.id);
    const std::string verdicts = format(
        "loadguard.loads l WHERE target_id = $2 AND status IN ('succeeded', 'aborted', 'failed')"
        " AND NOT is_dry_run AND action <> 'erase' AND NOT {}",
        kIsIdleRetrySql);
    const std::string condition = format(
        "target_id = $2 AND status <> 'running' AND load_id <> ALL ($3::bigint[])"
        " AND (stamped_at > (SELECT min(read_until) FROM loadguard.derived_reads WHERE input_id = $2))"
        "  IS NOT TRUE AND load_id < (SELECT max(load_id) FROM loadguard.loads WHERE target_id = $2)"
        " AND load_id NOT IN (SELECT max(load_id) FROM loadguard.loads"
        "  WHERE target_id = $2 AND status IN ('succeeded', 'aborted', 'dry_run') GROUP BY status)"
        " AND load_id IS DISTINCT FROM (SELECT load_id FROM loadguard.target_state WHERE target_id = $2)"
        // The table's health goes by this one.
        " AND load_id IS DISTINCT FROM (SELECT max(load_id) FROM {})"
        // Or by this one, if it waited for its turn.
        " AND load_id IS DISTINCT FROM (SELECT load_id FROM {} ORDER BY ended_at DESC NULLS LAST, load_id "
        "DESC LIMIT 1)"
        // An aborted approve leads to the load that holds its change.
        " AND load_id NOT IN (SELECT of_load_id FROM loadguard.loads"
        "  WHERE target_id = $2 AND action = 'approve' AND status = 'aborted')",
        verdicts, verdicts);
    return delete_loads(condition.c_str(),
                        {pg::Param::instant(cutoff), target.id, loads_with_open_rejects(target)});
}

// One table that cannot be purged stops no other.
std::optional<Error> purge_table(const Expiry& expiry, Purged& total) {
    Purged purged = total;
    std::optional<Error> error = pg::attempt([&] {
        lock_target(expiry.table);
        std::optional<Target> target = find_target(expiry.table);
        if (!target) return;
        upgrade_artefacts(*target);
        if (expiry.history) purged.history_rows += purge_history(*target, *expiry.history);
        if (expiry.rejects) purged.reject_rows += purge_rejects(*target, *expiry.rejects);
        if (expiry.tombstones) purge_remembered_deletes(*target, *expiry.tombstones);
        if (expiry.log) purged.log_rows += purge_log(*target, *expiry.log);
    });
    if (!error) total = purged;
    return error;
}

void warn_of_failure(const Expiry& expiry, const Error& error) {
    pg::warn(Error(error.sqlstate, format("could not purge {}: {}", expiry.name, error.message))
                 .with_hint(error.hint));
}

// What belongs to no registered table. Returns the number of log rows.
int64 purge_leftovers(Cutoff log) {
    remove_idle_watches();
    sum_up_direct_writes();
    pg::catalog(
        "DELETE FROM loadguard.declared_dependencies d WHERE"
        " (SELECT count(*) FROM loadguard.registry r"
        "  WHERE r.target_id IN (d.target_id, d.depends_on_id)) < 2",
        {});
    if (!log) return 0;
    pg::catalog(
        "DELETE FROM loadguard.files f WHERE NOT EXISTS (SELECT FROM loadguard.loads l WHERE l.load_id = "
        "f.load_id)"
        " AND (status <> 'succeeded' OR NOT EXISTS (SELECT FROM loadguard.registry r WHERE r.target_id = "
        "f.target_id))",
        {});
    // A batch goes whole, but not while the next load_every is timed from it.
    pg::catalog(
        "DELETE FROM loadguard.jobs WHERE batch_id IN (SELECT batch_id FROM loadguard.jobs j"
        " LEFT JOIN loadguard.registry r USING (target_id)"
        " WHERE batch_id IN (SELECT batch_id FROM loadguard.jobs WHERE ended_at <= $1) GROUP BY batch_id"
        " HAVING every(coalesce(j.ended_at <= $1, false)"
        "  AND (j.is_scheduled AND j.queued_at + r.load_every > now()) IS NOT TRUE))",
        {pg::Param::instant(log)});
    return delete_loads("NOT EXISTS (SELECT FROM loadguard.registry r WHERE r.target_id = l.target_id)",
                        {pg::Param::instant(log)});
}

bool is_own_table(Oid table) {
    return pg::relation_kind(table) != '\0' && pg::call(pg::owns_relation, GetUserId(), table);
}

}  // namespace

void purge_in_background() {
    if (!Claim::purger().try_take()) return;
    show_activity("purging");
    std::vector<Expiry> expiries;
    in_transaction([&] {
        if (!pin_extension() || may_be_half_restored()) return;
        const Cutoff log = log_cutoff();
        purge_leftovers(log);
        expiries = read_expiries(log);
    });
    override_setting("lock_timeout", "100ms");
    Purged purged;
    for (const Expiry& expiry : expiries) {
        in_transaction([&] {
            const std::optional<Error> error = pin_extension() ? purge_table(expiry, purged) : std::nullopt;
            if (error && error->sqlstate != ERRCODE_LOCK_NOT_AVAILABLE) warn_of_failure(expiry, *error);
        });
    }
}

SQL_FUNCTION(loadguard_purge) {
    require_primary("purge");
    require_current_catalog();
    const Cutoff log = log_cutoff();
    Purged purged;
    purged.log_rows = purge_leftovers(log);
    for (const Expiry& expiry : read_expiries(log)) {
        if (!is_own_table(expiry.table)) continue;
        if (const std::optional<Error> error = purge_table(expiry, purged)) warn_of_failure(expiry, *error);
    }
    const pg::Row row = pg::Row::allocate(3);
    row.set_int64(0, purged.history_rows);
    row.set_int64(1, purged.reject_rows);
    row.set_int64(2, purged.log_rows);
    return pg::result_row(fcinfo, row);
}

}  // namespace loadguard
