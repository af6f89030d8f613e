#include "load/skeleton.hpp"

#include "keyed/keyed_loader.hpp"
#include "load/holding.hpp"
#include "load/stability.hpp"
#include "log/progress.hpp"
#include "pg/names.hpp"
#include "psa/psa_loader.hpp"
#include "registry/supported.hpp"
#include "shape/table_reader.hpp"

extern "C" {
#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"
}

namespace loadguard {
namespace {

// The targets being loaded, as a trigger or a source may call another load.
std::vector<Oid> loads_in_progress;

void lock_out_writers(Oid table) {
    pg::call(LockRelationOid, table, ShareRowExclusiveLock);
    pg::partition_tree(table, ShareRowExclusiveLock);
}

// A prepared change has been compared already, so options must not decide again what counts as one.
void waive_options(Target& target, Purpose purpose) {
    if (purpose == Purpose::Approve || purpose == Purpose::Undo) target.untracked_columns.clear();
    if (purpose != Purpose::Undo) return;
    target.order_by.clear();
    // The rows that it brings back had these values before those that it deletes.
    target.reuse_deleted_values = true;
}

// A change that aborts is held unchecked, unless approve would inherit a mistake: a watermark from a row that
// is then rejected, or an old reject that still fails, held as a change.
bool needs_check_to_hold(const Job& job, const Tally& tally) {
    return job.tracks_watermark || tally.retried_upserts + tally.retried_deletes > 0;
}

// One attempt at a load, inside a subtransaction.
class Attempt {
public:
    Attempt(const Request& request, LogEntry& entry, bool excludes_writers)
        : request_(request), entry_(entry), excludes_writers_(excludes_writers) {}

    void run();
    bool excludes_writers() const { return excludes_writers_; }
    // Whether it has ended as it should, and throws only to take back the columns that it added.
    bool is_withdrawn() const { return is_withdrawn_; }
    const std::optional<WithdrawnLoad>& to_repeat() const { return to_repeat_; }
    // Whether it has thrown because an approve or undo is not possible.
    bool is_refused() const { return is_preparing_; }
    const std::vector<Error>& warnings() const { return warnings_; }

private:
    void load(const Sources& sources);
    void timed(const char* phase, int64& total, Action action);
    void decide(const Job& job, Loader& loader, const Sources& sources);
    bool has_nothing_to_do(const Job& job, Loader& loader);
    void hold(const Job& job, Loader& loader, const Sources& sources, const Instability& instability);
    void succeed(const Job& job, Tally tally, const Sources& sources);
    TargetState state_after(const Tally& tally, const Sources& sources) const;
    void end(Status status, const Counts& counts, const std::string& message);
    void end_unchanged(Status status, const Tally& tally, const std::string& message);
    std::string next_step(const Instability& instability) const;
    void warn_of_lost_columns(const Tally& tally, const Shape& shape);
    bool may_move_bookmark(const Tally& tally, const Sources& sources) const;

    const Request& request_;
    LogEntry& entry_;
    bool excludes_writers_;
    Target target_;
    TargetState previous_;
    std::optional<TimestampTz> bookmark_;
    Strings added_columns_;
    std::optional<WithdrawnLoad> to_repeat_;
    std::vector<Error> warnings_;
    bool is_withdrawn_ = false, is_preparing_ = false;
};

void Attempt::run() {
    // The options are read after the lock, which has waited for any DDL.
    pg::call(LockRelationOid, request_.target, RowExclusiveLock);
    target_ = require_target(request_.target);
    previous_ = read_state(target_.id);
    entry_.table_name = target_.name;
    entry_.counts.target_rows = previous_.target_rows;
    entry_.bookmark_before = previous_.bookmark_at;
    entry_.watermark_before = previous_.watermark;
    waive_options(target_, request_.purpose);
    if (target_.paused) {
        return end(Status::Skipped, entry_.counts,
                   format("loads are paused: resume them with {}", target_.register_call("paused => false")));
    }
    const Sources sources(request_, target_);
    added_columns_ = handle_new_columns(target_, sources);
    if (!added_columns_.empty()) target_ = require_target(request_.target);
    load(sources);

    is_withdrawn_ = !added_columns_.empty() && entry_.status != Status::Succeeded;
    if (is_withdrawn_) throw Error(ERRCODE_TRANSACTION_ROLLBACK, "the target must be left as it was");
}

void Attempt::load(const Sources& sources) {
    const Shape shape(request_.target, NoLock);
    require_supported(shape);
    const Triggers triggers(shape.id);
    // Keeping writers out also keeps autovacuum out, so a load usually does without, and starts again if it
    // meets one. But where a trigger may skip rows, it could not tell that it had.
    excludes_writers_ = excludes_writers_ || triggers.before_row;
    if (excludes_writers_) lock_out_writers(shape.id);

    std::optional<Shape> source, delete_source;
    Job job{target_, shape, triggers, previous_, request_.purpose};
    if (sources.source != InvalidOid) job.source = &source.emplace(sources.source, NoLock);
    if (sources.delete_source != InvalidOid)
        job.delete_source = &delete_source.emplace(sources.delete_source, NoLock);
    job.full = request_.is_full(target_);
    job.force = request_.force;
    job.dry_run = request_.dry_run;
    job.only_blocked_deletes = request_.only_blocked_deletes;
    job.consumes_source = sources.is_consumed;
    job.tracks_watermark = sources.is_registered_source && !target_.watermark_column.empty();
    job.excludes_writers = excludes_writers_;
    job.load_id = entry_.load_id;
    job.replays_past = request_.effective_at.has_value();
    job.instant = request_.effective_at.value_or(
        std::max(GetCurrentTimestamp(), previous_.stamped_at.value_or(DT_NOBEGIN) + 1));

    bookmark_ = settled_until();
    job.snapshot = pg::take_snapshot();
    if (IsolationUsesXactSnapshot() && read_state(target_.id, job.snapshot).load_id != previous_.load_id)
        throw concurrent_write(shape);

    pg::call(PushCopiedSnapshot, job.snapshot);
    is_preparing_ = true;
    const auto prepared = request_.steering != nullptr ? request_.steering->prepare(job) : nullptr;
    is_preparing_ = false;
    job.prepared = prepared.get();
    decide(job, *(target_.is_psa ? make_psa_loader(job) : make_keyed_loader(job)), sources);
    pg::call(PopActiveSnapshot);
}

void Attempt::timed(const char* phase, int64& total, Action action) {
    const TimestampTz start = GetCurrentTimestamp();
    in_phase(entry_.load_id, entry_.target, phase, action);
    total += GetCurrentTimestamp() - start;
}

void Attempt::decide(const Job& job, Loader& loader, const Sources& sources) {
    timed("comparing", entry_.times.compare, [&] { loader.propose(); });
    if (has_nothing_to_do(job, loader)) return;

    Instability instability = judge_stability(job, loader.tally());
    if (!instability || request_.dry_run || needs_check_to_hold(job, loader.tally()))
        timed("checking", entry_.times.check, [&] { loader.validate(); });
    for (bool applied = false; !applied;) {
        if (!instability) instability = judge_stability(job, loader.tally());
        if (instability || request_.dry_run) return hold(job, loader, sources, instability);
        timed("applying", entry_.times.apply, [&] { applied = loader.apply(); });
    }
    timed("applying", entry_.times.apply, [&] { succeed(job, loader.tally(), sources); });
}

// With an empty staging table there may still be keys to delete, or old rejects that can now be applied.
bool Attempt::has_nothing_to_do(const Job& job, Loader& loader) {
    Tally tally = loader.tally();
    if (!job.consumes_source || tally.staged > 0 || tally.deleted > tally.retried_deletes ||
        tally.rejected > 0)
        return false;
    if (target_.on_empty == "fail") {
        throw Error(ERRCODE_NO_DATA_FOUND, format("{} is empty", job.source->name))
            .with_hint(format("Stage an extract first, or allow this with {}.",
                              target_.register_call("on_empty => 'skip'")));
    }
    loader.validate();
    tally = loader.tally();
    if (tally.inserted + tally.updated + tally.deleted > 0) return false;
    end_unchanged(Status::Skipped, tally, format("{} is empty", job.source->name));
    return true;
}

void Attempt::hold(const Job& job, Loader& loader, const Sources& sources, const Instability& instability) {
    const Status status = request_.dry_run ? Status::DryRun : Status::Aborted;
    clear_held(target_, latest_load(target_.id, request_.dry_run ? Status::Aborted : Status::DryRun));
    loader.hold();
    const Tally tally = loader.tally();
    record_held(job, tally, state_after(tally, sources));
    if (!added_columns_.empty()) to_repeat_ = describe_withdrawn(request_, job);
    warn_of_lost_columns(tally, job.shape);
    if (!request_.dry_run) entry_.sqlstate = kLoadAborted;
    const std::string rejects =
        tally.rejected > 0 && added_columns_.empty()
            ? format(" Its rejects are in {}.", target_.artefact_name(Artefact::Reject))
            : "";
    const std::string verdict =
        format("{}.{} {}", join(instability.reasons, "; "), rejects, next_step(instability));
    const std::string additions =
        added_columns_.empty() ? "" : format(", and add columns: {}", join(added_columns_));
    end_unchanged(status, tally,
                  !request_.dry_run ? verdict
                  : instability     ? "would abort: " + verdict
                                    : "would succeed" + additions);
}

std::string Attempt::next_step(const Instability& instability) const {
    const std::string approve = format("SELECT * FROM loadguard.approve({});", entry_.load_id);
    if (!added_columns_.empty()) {
        return format("It needs new columns, so there is no diff to see: {}. {}", join(added_columns_),
                      instability.can_be_forced ? "If it is right, run: " + approve : "Check the source.");
    }
    if (!instability.can_be_forced)
        return "Check the source: force never empties a table for an empty extract. If that is meant, run: " +
               approve;
    return format(
        "See why with: SELECT * FROM loadguard.diff_summary({}); or loadguard.diff({}) for each row. If it "
        "is right, run: {} To load the source afresh instead, run: {}",
        entry_.load_id, entry_.load_id, approve, request_.forced_sql(target_));
}

// How far the source has been read, and what it supplied.
TargetState Attempt::state_after(const Tally& tally, const Sources& sources) const {
    TargetState state = previous_;
    if (bookmark_ && may_move_bookmark(tally, sources)) state.bookmark_at = *bookmark_;
    if (tally.watermark) state.watermark = tally.watermark;
    if (tally.newest_record) state.newest_record = tally.newest_record;
    if (tally.supplied_columns) state.supplied_columns = *tally.supplied_columns;
    return state;
}

void Attempt::succeed(const Job& job, Tally tally, const Sources& sources) {
    if (job.consumes_source) consume(target_, sources.source, job.snapshot);
    TargetState state = state_after(tally, sources);
    if (request_.steering != nullptr) request_.steering->conclude(job, tally, state);
    clear_held(target_, std::nullopt);

    entry_.footprint = tally.footprint;
    state.load_id = job.load_id;
    state.stamped_at = entry_.stamped_at = job.instant;
    state.target_rows = tally.target_rows;
    state.target_blocks = TableReader(job.shape, Key{}, job.snapshot).blocks();
    write_state(target_.id, state);

    warn_of_lost_columns(tally, job.shape);
    append(warnings_, tally.warnings);
    Strings notes = strings_of(warnings_, [](const Error& warning) { return warning.message; });
    if (!added_columns_.empty()) notes.push_back("added columns: " + join(added_columns_));
    if (tally.rejected > 0)
        notes.push_back(format("{} set aside in {}", counted(tally.rejected, "row"),
                               target_.artefact_name(Artefact::Reject)));
    end(Status::Succeeded, tally, join(notes, "; "));
}

// The bookmark says how far the registered source has been read. Only a view can depend on it.
bool Attempt::may_move_bookmark(const Tally& tally, const Sources& sources) const {
    if (request_.purpose != Purpose::Load) return false;
    return sources.is_registered_source || tally.used_bookmark ||
           pg::relation_kind(pg::find_relation(target_.source)) != RELKIND_VIEW;
}

void Attempt::warn_of_lost_columns(const Tally& tally, const Shape& shape) {
    Strings lost;
    for (const std::string& name : previous_.supplied_columns) {
        if (tally.supplied_columns && !contains(*tally.supplied_columns, name) && shape.find(name) >= 0)
            lost.push_back(format("\"{}\"", name));
    }
    if (lost.empty()) return;
    warnings_.push_back(
        Error(ERRCODE_WARNING, format("the source of {} no longer has {}", shape.name, join(lost)))
            .with_hint("Stored values stay as they are, and new rows get the default."));
}

void Attempt::end(Status status, const Counts& counts, const std::string& message) {
    entry_.status = status;
    entry_.counts = counts;
    if (!message.empty()) entry_.message = message;
}

void Attempt::end_unchanged(Status status, const Tally& tally, const std::string& message) {
    append(warnings_, tally.warnings);
    end(status, tally, message);
    entry_.counts.target_rows = tally.rows_before;
}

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

    lock_target(request.target);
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
