#include "load/attempt.hpp"

#include "catalog/activity.hpp"
#include "catalog/supported.hpp"
#include "pg/names.hpp"
#include "table/identity.hpp"
#include "table/table_reader.hpp"

extern "C" {
#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"
}

namespace loadguard {
namespace {

// A change that aborts is held unchecked, unless approve would inherit a mistake: a watermark from a row that
// is then rejected, or an old reject that still fails, held as a change.
bool needs_check_to_hold(const Job& job, const Tally& tally) {
    return job.tracks_watermark || tally.retried_upserts + tally.retried_deletes > 0;
}

// Only a view can depend on the bookmark.
bool may_read_other_nodes(const Sources& sources) {
    return adapter().is_active() && (pg::relation_kind(sources.source) == RELKIND_VIEW ||
                                     pg::relation_kind(sources.delete_source) == RELKIND_VIEW);
}

}  // namespace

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
    const TableDesc desc(request_.target, NoLock);
    require_supported(desc);
    adapter().require_supported(target_, desc);
    adapter().require_placed(target_);
    const Triggers triggers(desc.id);
    // Keeping writers out also keeps autovacuum out, so a load usually does without, and starts again if it
    // meets one. But where a trigger may skip rows, it could not tell that it had.
    excludes_writers_ = excludes_writers_ || triggers.before_row;
    if (excludes_writers_) lock_out_writers(desc.id);

    std::optional<TableDesc> source, delete_source;
    Job job{{request_.purpose}, target_, desc, triggers, previous_, CatalogAccess::this_server()};
    if (sources.source != InvalidOid) job.source = &source.emplace(sources.source, NoLock);
    if (sources.delete_source != InvalidOid)
        job.delete_source = &delete_source.emplace(sources.delete_source, NoLock);
    if (sources.looked_up != InvalidOid) job.whole_source = &source.emplace(sources.looked_up, NoLock);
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

    bookmark_ = bookmark_horizon();
    if (may_read_other_nodes(sources)) bookmark_ = adapter().limit_bookmark(bookmark_);
    job.snapshot = pg::take_snapshot();
    if (IsolationUsesXactSnapshot() && read_state(target_.id, job.snapshot).load_id != previous_.load_id)
        throw concurrent_write(desc);

    pg::call(PushCopiedSnapshot, job.snapshot);
    std::unique_ptr<Engine> engine;
    timed("comparing", entry_.times.compare, [&] {
        if (is_remote(desc.id)) return adapter().make_engine(job, engine);
        engine = make_local_engine(job);
    });
    is_preparing_ = true;
    if (request_.steering != nullptr) request_.steering->prepare(job, *engine);
    is_preparing_ = false;
    decide(job, *engine, sources);
    engine->close();
    pg::call(PopActiveSnapshot);
}

void Attempt::timed(const char* phase, int64& total, Action action) {
    const TimestampTz start = GetCurrentTimestamp();
    in_phase(entry_.load_id, entry_.target, phase, action);
    total += GetCurrentTimestamp() - start;
}

void Attempt::decide(const Job& job, Engine& engine, const Sources& sources) {
    timed("comparing", entry_.times.compare, [&] { engine.propose(); });
    if (has_nothing_to_do(job, engine)) return;

    Instability instability = judge_stability(job, engine.tally());
    if (!instability || request_.dry_run || needs_check_to_hold(job, engine.tally()))
        timed("checking", entry_.times.check, [&] { engine.validate(); });
    for (bool applied = false; !applied;) {
        if (!instability) instability = judge_stability(job, engine.tally());
        if (instability || request_.dry_run) return hold(job, engine, sources, instability);
        timed("applying", entry_.times.apply, [&] { applied = engine.apply(); });
    }
    timed("applying", entry_.times.apply, [&] { succeed(job, engine, sources); });
}

// With an empty staging table there may still be keys to delete, or old rejects that can now be applied.
bool Attempt::has_nothing_to_do(const Job& job, Engine& engine) {
    Tally tally = engine.tally();
    if (!job.consumes_source || tally.staged > 0 || tally.deleted > tally.retried_deletes ||
        tally.rejected > 0)
        return false;
    if (target_.on_empty == "fail") {
        throw Error(ERRCODE_NO_DATA_FOUND, format("{} is empty", job.source->name))
            .with_hint(format("Stage an extract first, or allow this with {}.",
                              target_.register_call("on_empty => 'skip'")));
    }
    engine.validate();
    tally = engine.tally();
    if (tally.inserted + tally.updated + tally.deleted > 0) return false;
    end_unchanged(Status::Skipped, tally, format("{} is empty", job.source->name));
    return true;
}

void Attempt::hold(const Job& job, Engine& engine, const Sources& sources, const Instability& instability) {
    const Status status = request_.dry_run ? Status::DryRun : Status::Aborted;
    clear_held(target_, latest_load(target_.id, request_.dry_run ? Status::Aborted : Status::DryRun));
    engine.hold();
    const Tally tally = engine.tally();
    record_held(job, engine, state_after(tally, sources));
    if (!added_columns_.empty()) to_repeat_ = describe_withdrawn(request_, job, engine);
    warn_of_lost_columns(tally, job.desc);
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
    if (tally.extract.snapshot_start != DT_NOEND)
        state.snapshot_start = std::max(state.snapshot_start, tally.extract.snapshot_start);
    if (tally.supplied_columns) state.supplied_columns = *tally.supplied_columns;
    return state;
}

void Attempt::succeed(const Job& job, Engine& engine, const Sources& sources) {
    Tally tally = engine.tally();
    if (job.consumes_source) engine.consume(sources.source);
    TargetState state = state_after(tally, sources);
    if (request_.steering != nullptr) request_.steering->conclude(job, engine, tally, state);
    clear_held(target_, std::nullopt);

    entry_.written_rows = tally.written_rows;
    state.load_id = job.load_id;
    state.stamped_at = entry_.stamped_at = job.instant;
    state.target_rows = tally.target_rows;
    state.target_blocks = TableReader(job.desc, Key{}, job.snapshot).blocks();
    write_state(target_.id, state);

    warn_of_lost_columns(tally, job.desc);
    take_warnings(tally);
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

void Attempt::warn_of_lost_columns(const Tally& tally, const TableDesc& desc) {
    Strings lost;
    for (const std::string& name : previous_.supplied_columns) {
        if (tally.supplied_columns && !contains(*tally.supplied_columns, name) && desc.find(name) >= 0)
            lost.push_back(format("\"{}\"", name));
    }
    if (lost.empty()) return;
    warnings_.push_back(
        Error(ERRCODE_WARNING, format("the source of {} no longer has {}", desc.name, join(lost)))
            .with_hint("Stored values stay as they are, and new rows get the default."));
}

void Attempt::take_warnings(const Tally& tally) {
    append(warnings_, tally.warnings);
    if (tally.late == 0) return;
    warnings_.push_back(
        Error(ERRCODE_WARNING, format("{} of {} came late: older than what an earlier load read",
                                      counted(tally.late, "record"), target_.name))
            .with_hint(
                "If a repeat was dropped after one of them, replay the stream to repair the current value."));
}

void Attempt::end(Status status, const Counts& counts, const std::string& message) {
    entry_.status = status;
    entry_.counts = counts;
    if (!message.empty()) entry_.message = message;
}

void Attempt::end_unchanged(Status status, const Tally& tally, const std::string& message) {
    take_warnings(tally);
    end(status, tally, message);
    entry_.counts.target_rows = tally.rows_before;
}

}  // namespace loadguard
