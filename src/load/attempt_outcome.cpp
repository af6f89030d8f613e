// How an attempt ends: what a held or an applied load leaves behind, and what it tells its caller.
#include "catalog/lost_rows.hpp"
#include "load/attempt.hpp"
#include "load/checking.hpp"
#include "load/holding.hpp"
#include "load/next_step.hpp"
#include "load/warnings.hpp"
#include "pg/names.hpp"
#include "table/table_reader.hpp"

extern "C" {
#include "access/relation.h"
}

namespace loadguard {
namespace {

void close_relation(Relation relation, ResourceOwner opened_by) {
    const Override<ResourceOwner> owner(CurrentResourceOwner, opened_by);
    pg::call(relation_close, relation, NoLock);
}

}  // namespace

void Attempt::hold(const Job& job, Engine& engine, const Sources& sources, const Instability& instability) {
    const std::vector<int64> discarded =
        clear_held(target_, latest_holder(target_.id, request_.dry_run ? Status::Aborted : Status::DryRun));
    // New columns are rolled back, and the discarding with them.
    if (added_columns_.empty()) discarded_ = discarded_files(job, entry_, discarded);
    append(warnings_, discarded_);
    engine.hold();
    const Tally tally = engine.tally();
    note_warnings(job, tally);
    const TargetState state = state_after(tally, sources);
    record_held(job, engine, consumption_, state, warnings_);
    if (!added_columns_.empty()) withdrawal_.describe(request_, job, engine, state.progress);
    end_stopped(tally, instability);
}

void Attempt::end_stopped(const Tally& tally, const Instability& instability) {
    const std::vector<Error> warned = check_warnings(entry_, true);
    append(warnings_, warned);
    const Strings reasons = joined(instability.reasons, check_failures(entry_));
    Strings notes = reasons;
    if (reasons.empty()) {
        notes.push_back(added_columns_.empty() ? "would succeed"
                                               : "would succeed, and add columns: " + join(added_columns_));
        if (tally.stale > 0) notes.push_back(stale_rows_note(target_, tally));
    }
    for (const Error& warning : joined(warned, discarded_)) notes.push_back(warning.message);
    if (reasons.empty()) return end_unchanged(Status::DryRun, tally, join(notes, "; "));

    const std::string rejects =
        tally.rejected > 0 && added_columns_.empty()
            ? format(" Its rejects are in {}.", target_.artefact_name(Artefact::Reject))
            : "";
    const std::string verdict = format("{}.{} {}", join(notes, "; "), rejects,
                                       next_step(request_, target_, entry_, instability, added_columns_));
    if (request_.dry_run) return end_unchanged(Status::DryRun, tally, "would abort: " + verdict);
    entry_.sqlstate = kLoadAborted;
    end_unchanged(Status::Aborted, tally, verdict);
}

// How far the source has been read, and what it supplied.
TargetState Attempt::state_after(const Tally& tally, const Sources& sources) const {
    TargetState state = previous_;
    Progress& progress = state.progress;
    if (bookmark_ && may_move_bookmark(sources)) progress.bookmark_at = *bookmark_;
    // Even if it is none: one that the load did not trust must not come to be trusted as time passes.
    if (tracks_watermark(sources)) progress.watermark = tally.watermark;
    if (derivation_) progress.inputs = derivation_->positions();
    if (tally.newest_record) progress.newest_record = tally.newest_record;
    if (tally.extract.snapshot_start != DT_NOEND)
        progress.snapshot_start = std::max(progress.snapshot_start, tally.extract.snapshot_start);
    if (!tally.named_columns.empty()) state.named_columns = tally.named_columns;
    if (tally.supplied_columns) state.supplied_columns = *tally.supplied_columns;
    return state;
}

void Attempt::succeed(const Job& job, Engine& engine, const Sources& sources, Tally tally) {
    if (consumption_) {
        // TRUNCATE refuses a table that this session has open.
        close_relation(job.source->relation, owner_);
        // Otherwise the approve that repeats them consumes them.
        if (job.rows_to_repeat == nullptr) consumption_->consume(job, engine);
    }
    TargetState state = state_after(tally, sources);
    if (request_.steering != nullptr) {
        if (request_.purpose != Purpose::Load) state.progress = entry_.before;
        request_.steering->conclude(job, engine, tally, state);
    }
    Assert(state.progress.generation == entry_.before.generation);
    Assert(!previous_.stamped_at || *previous_.stamped_at < job.instant);
    entry_.after = state.progress;
    entry_.written_rows = tally.written_rows;
    entry_.stamped_at = job.instant;
    if (job.replays_past && !entry_.data_as_of) entry_.data_as_of = entry_.started_at;
    if (!is_idle_retry(entry_.action, tally)) leave_state(job, tally, state);
    if (is_loss_unreported_ && (job.full || sources.is_registered_source || watched_file_))
        dismiss_loss(target_.id);

    const bool reads_deletes = job.source == nullptr || job.delete_source != nullptr;
    if (sources.may_not_look_up && reads_deletes && tally.deleted > 0)
        warnings_.push_back(deletes_not_looked_up(target_));
    note_warnings(job, tally);
    append(warnings_, check_warnings(entry_, false));
    Strings notes = strings_of(warnings_, [](const Error& warning) { return warning.message; });
    const std::string stale = stale_rows_note(target_, tally);
    if (tally.stale > 0 && join(notes).find(stale) == std::string::npos) notes.push_back(stale);
    if (!added_columns_.empty()) notes.push_back("added columns: " + join(added_columns_));
    if (tally.rejected > 0)
        notes.push_back(format("{} set aside in {}", counted(tally.rejected, "row"),
                               target_.artefact_name(Artefact::Reject)));
    end(Status::Succeeded, tally, join(notes, "; "));
}

void Attempt::leave_state(const Job& job, const Tally& tally, TargetState state) {
    append(warnings_, discarded_files(job, entry_, clear_held(target_, std::nullopt)));
    if (state.progress.inputs) note_open_rejects(job, derivation_.has_value(), state.progress.inputs);
    state.load_id = job.load_id;
    state.loads++;
    state.stamped_at = job.instant;
    state.target_rows = tally.target_rows;
    state.target_blocks = TableReader(job.desc, Key{}, job.snapshot).known_blocks(previous_.target_blocks);
    write_state(target_.id, state);
}

// The bookmark says how far the registered sources have been read. Only a view can depend on it.
bool Attempt::may_move_bookmark(const Sources& sources) const {
    const auto is_view = [](Oid relation) { return pg::relation_kind(relation) == RELKIND_VIEW; };
    const Oid deletes = pg::find_relation(target_.delete_source);
    return request_.purpose == Purpose::Load &&
           (sources.is_registered_source || !is_view(pg::find_relation(target_.source))) &&
           (sources.delete_source == deletes || !is_view(deletes));
}

void Attempt::note_warnings(const Job& job, const Tally& tally) {
    for (const Error& warning : joined(warnings_of(job, tally), other_bookmarks_->warnings())) {
        // An approve repeats those of the held load, and may find some of them again.
        if (!any_of(warnings_, [&](const Error& known) { return known.message == warning.message; }))
            warnings_.push_back(warning);
    }
}

void Attempt::end(Status status, const Counts& counts, const std::string& message) {
    entry_.status = status;
    entry_.counts = counts;
    if (!message.empty()) entry_.message = message;
    if (!derivation_ || derivation_->why_full().empty()) return;
    // Any other message starts with the verdict, and may end in a statement to run.
    const std::string& why = derivation_->why_full();
    entry_.message = status == Status::Succeeded
                         ? format("in full, as {}{}{}", why, message.empty() ? "" : "; ", message)
                         : format("{} (in full, as {})", message, why);
}

void Attempt::end_unchanged(Status status, const Tally& tally, const std::string& message) {
    end(status, tally, message);
    entry_.counts.target_rows = tally.rows_before;
}

}  // namespace loadguard
