#include "scheduler/schedule.hpp"

#include <map>

#include "pg/function.hpp"
#include "pg/names.hpp"
#include "scheduler/dispatcher.hpp"
#include "scheduler/launcher.hpp"
#include "scheduler/queue.hpp"
#include "scheduler/rejects.hpp"
#include "scheduler/restore.hpp"
#include "source/consumed_source.hpp"

extern "C" {
#include "catalog/pg_inherits.h"
}

namespace loadguard {
namespace {

struct Schedule {
    Oid table;
    std::string role;
    bool is_due;
    TimestampTz next_look;
};

std::vector<Schedule> read_schedules() {
    std::vector<Schedule> schedules;
    pg::catalog(
        "SELECT target, registered_by::text, due <= $1 AND target_id NOT IN"
        "  (SELECT target_id FROM loadguard.jobs WHERE ended_at IS NULL),"
        " CASE WHEN due > $1 THEN due ELSE $1 + load_every END"
        " FROM loadguard.registry r, LATERAL (SELECT coalesce(max(queued_at) + load_every, $1) AS due"
        "  FROM loadguard.jobs j WHERE j.target_id = r.target_id AND is_scheduled AND action = 'load') latest"
        " WHERE load_every IS NOT NULL AND NOT paused ORDER BY target_id",
        {pg::Param::instant(GetCurrentTimestamp())}, [&](pg::Row row) {
            schedules.push_back({row.as_oid(0), row.as_text(1), row.as_bool(2), row.as_int64(3)});
        });
    return schedules;
}

// Whether a load would surely be skipped. Knowing that here spares a worker, and writes no WAL.
bool has_empty_staging(const Target& target) {
    if (!target.source_path.empty() || (target.is_psa && target.source.empty())) return false;
    if (!target.consume_source || target.on_empty != "skip" || !target.delete_source.empty()) return false;
    const Oid source =
        pg::find_relation(target.source_name()) != InvalidOid ? find_consumed_table(target) : InvalidOid;
    if (pg::relation_kind(source) != RELKIND_RELATION || pg::call(has_subclass, source)) return false;
    bool is_empty = false;
    pg::as_role(pg::relation_owner(source), [&] {
        is_empty = !pg::Query(format("SELECT FROM ONLY {} LIMIT 1", pg::qualified_name(source))).has_rows();
    });
    const OpenRejectCounts rejects = is_empty ? count_open_rejects(target) : OpenRejectCounts{};
    return is_empty && (target.mode == "full" ? rejects.blocked_deletes : rejects.retried) == 0;
}

// The dispatcher must not wait for a user's lock. In doubt a worker finds out.
bool may_have_work(Oid table) {
    bool is_idle = false;
    pg::rehearse([&] {
        pg::with_settings({{"lock_timeout", "1ms"}},
                          [&] { is_idle = has_empty_staging(require_target(table)); });
    });
    return !is_idle;
}

void queue_batch(const std::vector<Oid>& tables, const std::string& role) {
    const BatchOptions options{role, false, true};
    const std::optional<Error> cycle = pg::attempt([&] { add_batch(tables, options); });
    if (!cycle) return;
    // Nobody is there to be told to queue them separately.
    pg::warn(*cycle);
    for (const Oid table : tables) add_batch({table}, options);
}

}  // namespace

std::optional<TimestampTz> queue_due_loads() {
    std::optional<TimestampTz> next_look;
    std::map<std::string, std::vector<Oid>> due;
    for (const Schedule& schedule : read_schedules()) {
        next_look = std::min(next_look.value_or(DT_NOEND), schedule.next_look);
        if (schedule.is_due && may_have_work(schedule.table)) due[schedule.role].push_back(schedule.table);
    }
    if (due.empty() || may_be_half_restored()) return next_look;
    for (const auto& [role, tables] : due) queue_batch(tables, role);
    return next_look;
}

SQL_FUNCTION(loadguard_follow_schedule) {
    if (!has_launcher()) {
        pg::warn(Error(ERRCODE_WARNING, "load_every has no effect until pg_loadguard is preloaded")
                     .with_hint("Add pg_loadguard to shared_preload_libraries, and restart the server."));
    } else if (!summon_dispatcher()) {
        pg::warn(no_free_slot());
    }
    return PointerGetDatum(nullptr);
}

}  // namespace loadguard
