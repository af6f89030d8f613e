#include "load/skeleton.hpp"

#include "load/attempt.hpp"
#include "pg/names.hpp"
#include "source/matching.hpp"

extern "C" {
#include "access/xact.h"
#include "storage/lmgr.h"
}

namespace loadguard {
namespace {

// The targets being loaded, as a trigger or a source may call another load.
std::vector<Oid> loads_in_progress;

}  // namespace

std::optional<Error> Outcome::problem() const {
    if (entry.status == Status::Aborted) {
        return Error(kLoadAborted, format("load {} of {} was aborted: {}", entry.load_id, entry.table_name,
                                          *entry.message));
    }
    if (!failure) return std::nullopt;
    const std::string cause = format("The cause has SQLSTATE {}.", unpack_sql_state(failure->sqlstate));
    return Error(kLoadFailed,
                 format("load {} of {} failed: {}", entry.load_id, entry.table_name, failure->message))
        .with_detail(failure->detail.empty() ? cause : format("{}\n{}", failure->detail, cause))
        .with_hint(failure->hint.empty() ? "Nothing was changed. Mend the cause, and load again."
                                         : failure->hint);
}

void lock_for_load(Oid relation) {
    // The rollback lets go of each. An error, such as a timeout, is met again by the load, which logs it.
    pg::rehearse([&] { pg::call(LockRelationOid, relation, RowExclusiveLock); });
    if (const std::optional<Target> target = find_target(relation); target && target->consume_source)
        pg::rehearse([&] { lock_source(*target, target->source_name(), "source"); });
    lock_target(relation);
}

LogEntry new_entry(const Request& request, const Target& target) {
    LogEntry entry;
    entry.target_id = target.id;
    entry.target = target.relation;
    entry.table_name = target.name;
    entry.table_owner = pg::role_name(pg::relation_owner(target.relation));
    entry.action = request.action();
    if (request.steering != nullptr) entry.of_load_id = request.steering->steered_load();
    entry.mode = request.is_full(target) ? "full" : "incremental";
    entry.started_at = GetCurrentTimestamp();
    return entry;
}

Outcome log_failure(LogEntry entry, const Error& error) {
    entry.status = Status::Failed;
    entry.message = error.summary();
    entry.sqlstate = error.sqlstate;
    entry.stamped_at.reset();
    entry.counts = {};
    entry.counts.target_rows = read_state(entry.target_id).target_rows;
    finish_entry(entry);
    return {entry, error};
}

Outcome perform(const Request& request, LogEntry entry) {
    if (contains(loads_in_progress, request.target)) {
        throw Error(ERRCODE_OBJECT_IN_USE,
                    format("{} is already being loaded by this session", entry.table_name))
            .with_hint("A trigger or a source must not load the table that it serves.");
    }
    std::vector<Oid> with_this_one = loads_in_progress;
    with_this_one.push_back(request.target);
    const Override<std::vector<Oid>> in_progress(loads_in_progress, with_this_one);

    lock_for_load(request.target);
    if (request.effective_at)
        require_valid_instant(request, require_target(request.target), read_state(entry.target_id));
    fail_interrupted_loads(entry.target_id);
    if (entry.load_id == 0) entry.load_id = next_load_id();

    for (bool excludes_writers = false;; excludes_writers = true) {
        Attempt attempt(request, entry, excludes_writers);
        const std::optional<Error> error = pg::attempt([&] { pg::with_scratch([&] { attempt.run(); }); });
        if (!error || attempt.is_withdrawn()) {
            for (const Error& warning : attempt.warnings()) pg::warn(warning);
            if (attempt.to_repeat()) write_withdrawn(entry.target_id, entry.load_id, *attempt.to_repeat());
            finish_entry(entry);
            return {entry, std::nullopt};
        }
        if (attempt.is_refused()) throw Error(*error);
        const bool met_writer = error->sqlstate == ERRCODE_T_R_SERIALIZATION_FAILURE;
        // Only a new transaction can help, and clients know to start one on this error.
        if (met_writer && IsolationUsesXactSnapshot()) throw Error(*error);
        if (!met_writer || attempt.excludes_writers()) return log_failure(entry, *error);
    }
}

}  // namespace loadguard
