#include "load/driver.hpp"

#include "catalog/load_ids.hpp"
#include "catalog/note.hpp"
#include "load/attempt.hpp"
#include "pg/names.hpp"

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
    const std::optional<Target> target = find_target(relation);
    if (const Oid consumed = target ? find_consumed_table(*target) : InvalidOid)
        pg::rehearse([&] { pg::call(LockRelationOid, consumed, AccessShareLock); });
    const auto lock = [&] {
        if (target) lock_shared_landing(*target);
        lock_target(relation);
    };
    // A load that waits for a row of this transaction gives up its turn soon, so one deadlock is no failure
    // yet.
    const std::optional<Error> error = pg::attempt(lock);
    if (error && error->sqlstate != ERRCODE_T_R_DEADLOCK_DETECTED) throw Error(*error);
    if (error) lock();
}

void unlock_for_load(Oid relation) {
    const std::optional<Target> target = find_target(relation);
    // The locks were taken in a subtransaction, which has handed them to this owner.
    const Override<ResourceOwner> owner(CurrentResourceOwner, CurTransactionResourceOwner);
    unlock_target(relation, ExclusiveLock);
    if (target) unlock_shared_landing(*target);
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
    entry.note = current_note();
    entry.is_forced = request.force || request.steering != nullptr;
    entry.is_dry_run = request.dry_run;
    entry.is_like_poll = entry.action == "load" && request.source == InvalidOid &&
                         request.delete_source == InvalidOid && request.file == nullptr &&
                         request.mode.value_or(target.mode) == target.mode;
    entry.started_at = GetCurrentTimestamp();
    return entry;
}

Outcome log_failure(LogEntry entry, const Error& error) {
    entry.status = Status::Failed;
    entry.message = error.summary();
    entry.sqlstate = error.sqlstate;
    entry.stamped_at.reset();
    entry.counts = {};
    entry.after = entry.before;
    entry.counts.target_rows = read_state(entry.target_id).target_rows;
    finish_entry(entry);
    return {entry, error};
}

namespace {

void take_turn(const Request& request, const LogEntry& entry) {
    lock_for_load(request.target);
    if (request.effective_at)
        require_valid_instant(request, require_target(request.target), read_state(entry.target_id));
    fail_interrupted_loads(entry.target_id);
}

// Lets those who have written the table, and may be waiting to load, go first.
void yield_turn(const Request& request, const LogEntry& entry, Oid table) {
    unlock_for_load(request.target);
    LOCKTAG tag;
    SET_LOCKTAG_RELATION(tag, MyDatabaseId, table);
    // An error, such as a timeout, is met again by the load, which logs it.
    pg::rehearse([&] { pg::call(WaitForLockers, tag, ExclusiveLock, false); });
    take_turn(request, entry);
}

// The one loop. Each attempt is a subtransaction, and one that ends in an error is followed by a more careful
// one where that could help. A load starts without keeping writers out, which would keep autovacuum out too.
Outcome drive(const Request& request, LogEntry& entry) {
    if (entry.load_id == 0) entry.load_id = next_load_id();
    for (Precautions precautions;;) {
        const Ending ending = Attempt(request, entry, precautions).run();
        switch (ending.kind) {
            case Ending::Kind::Done:
                finish_entry(entry);
                return {entry, std::nullopt};
            case Ending::Kind::NeedsCare:
                precautions.excludes_writers = true;
                break;
            case Ending::Kind::NeedsColumns:
                break;
            case Ending::Kind::Blocked:
                precautions.yields_left--;
                yield_turn(request, entry, ending.blocked_in);
                break;
            case Ending::Kind::Failed:
                return log_failure(entry, ending.error);
            case Ending::Kind::Refused:
                throw Error(ending.error);
        }
    }
}

}  // namespace

Outcome perform(const Request& request, LogEntry entry) {
    if (contains(loads_in_progress, request.target)) {
        throw Error(ERRCODE_OBJECT_IN_USE,
                    format("{} is already being loaded by this session", entry.table_name))
            .with_hint("A trigger or a source must not load the table that it serves.");
    }
    std::vector<Oid> with_this_one = loads_in_progress;
    with_this_one.push_back(request.target);
    const Override<std::vector<Oid>> in_progress(loads_in_progress, with_this_one);

    take_turn(request, entry);
    return drive(request, entry);
}

}  // namespace loadguard
