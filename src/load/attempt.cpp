#include "load/attempt.hpp"

#include "catalog/activity.hpp"
#include "catalog/file_log.hpp"
#include "catalog/horizon.hpp"
#include "catalog/load_ids.hpp"
#include "catalog/lost_rows.hpp"
#include "catalog/supported.hpp"
#include "load/as_owner.hpp"
#include "load/checking.hpp"
#include "load/data_age.hpp"
#include "load/relations_read.hpp"
#include "load/warnings.hpp"
#include "load/watched_folder.hpp"
#include "pg/names.hpp"
#include "source/unpacked_source.hpp"
#include "table/identity.hpp"
#include "upgrade/upgrade.hpp"

extern "C" {
#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"
}

namespace loadguard {
namespace {

// Only a view can depend on the bookmark.
bool may_read_other_nodes(const Sources& sources) {
    return adapter().is_active() && (pg::relation_kind(sources.source) == RELKIND_VIEW ||
                                     pg::relation_kind(sources.delete_source) == RELKIND_VIEW);
}

// Only the registered source moves the watermark, so a file can do without its column.
bool lacks_watermark(const Target& target, const TableDesc& file) {
    return target.payload_column.empty() && !target.watermark_column.empty() &&
           find_matching(mapped_source(target, file), target.watermark_column) == kNoColumn;
}

// An inspection writes under the load_id of the held load, and so numbers its events past that one's.
class InspectionCatalog final : public CatalogAccess {
public:
    int64 first_event_number() const override { return int64{1} << 38; }
};

CatalogAccess& catalog_for(const Request& request) {
    static InspectionCatalog for_inspection;
    return request.inspect != nullptr ? for_inspection : CatalogAccess::this_server();
}

}  // namespace

Ending Attempt::run() {
    entry_.checks.clear();
    const std::optional<Error> error = pg::attempt_keeping_if([&] {
        pg::with_scratch([&] { start(); });
        // Only a load that succeeds keeps the columns that it added.
        return !needs_columns_ && (added_columns_.empty() || entry_.status == Status::Succeeded);
    });
    if (error) {
        withdrawal_.discard();
        return ending_for(*error);
    }
    if (needs_columns_) return {Ending::Kind::NeedsColumns};
    for (const Error& warning : warnings_) pg::warn(warning);
    withdrawal_.write(entry_.target_id, entry_.load_id, file_);
    return {Ending::Kind::Done};
}

Ending Attempt::ending_for(const Error& error) const {
    const bool met_writer = error.sqlstate == ERRCODE_T_R_SERIALIZATION_FAILURE;
    // Above READ COMMITTED only a new transaction can help, and clients know to start one on this error.
    if ((is_preparing_ && !met_writer) || (met_writer && IsolationUsesXactSnapshot()))
        return {Ending::Kind::Refused, error};
    if (log_.blocked_in != InvalidOid) return {Ending::Kind::Blocked, error, log_.blocked_in};
    const bool care_would_help = met_writer || (log_.took_shortcut && error.is_bad_data());
    return {
        care_would_help && !precautions_.excludes_writers ? Ending::Kind::NeedsCare : Ending::Kind::Failed,
        error};
}

void Attempt::start() {
    // The options are read after the lock, which has waited for any DDL.
    pg::call(LockRelationOid, request_.target, RowExclusiveLock);
    target_ = require_target(request_.target);
    upgrade_artefacts(target_);
    // Even a load that is then skipped, as the next one will not notice the new partition.
    const FileNews news = note_lost_rows(target_);
    if (news.has_new_rows && request_.inspect == nullptr) require_new_load_id(target_, entry_.load_id);
    previous_ = read_state(target_.id);
    is_loss_unreported_ = news.is_loss_unreported;
    if (restart_if_emptied(target_.id, {target_.relation}, previous_)) {
        report_restart(target_, warnings_);
        if (std::exchange(is_loss_unreported_, false)) dismiss_loss(target_.id);
    }
    entry_.table_name = target_.name;
    entry_.counts.target_rows = previous_.target_rows;
    entry_.before = entry_.after = previous_.progress;
    if (request_.forgets_positions) previous_.progress.watermark.reset();
    if (target_.paused && request_.inspect == nullptr) {
        if (request_.file != nullptr && request_.steering == nullptr)
            warnings_.push_back(file_skipped_while_paused(target_));
        return end(Status::Skipped, entry_.counts,
                   format("loads are paused: resume them with {}", target_.register_call("paused => false")));
    }
    if (const std::optional<std::string> why_none = find_file()) return skip(*why_none);
    const Sources sources(request_, target_, file_);
    if (sources.file) entry_.file->is_json_lines = sources.file->is_json_lines();
    waive(sources);
    added_columns_ = handle_new_columns(target_, sources, precautions_.new_columns);
    if (!added_columns_.empty()) {
        target_ = require_target(request_.target);
        waive(sources);
    }
    if (target_.is_derived() && sources.is_registered_source && request_.is_full(target_)) {
        derivation_.emplace(target_, sources.source, previous_);
        entry_.before = entry_.after = previous_.progress;
    }
    if (request_.purpose != Purpose::Undo) checks_ = read_checks(target_);
    checks_.empty() ? load(sources) : as_checks_require(target_, [&] { load(sources); });
}

// Returns why there is nothing to read, if so.
std::optional<std::string> Attempt::find_file() {
    file_ = request_.file;
    entry_.file.reset();
    if (request_.watches_folder(target_)) {
        watched_file_ = next_watched_file(target_, request_.is_full(target_), warnings_);
        if (!watched_file_) return format("no new file matches {}", target_.source_path);
        file_ = &*watched_file_;
    }
    if (file_ != nullptr) {
        entry_.file = file_->describe();
    } else if (request_.purpose == Purpose::Load && request_.source == InvalidOid && target_.is_psa &&
               target_.source.empty()) {
        return format("{} has no source, and gets its files from load_file or COPY", target_.name);
    }
    return std::nullopt;
}

void Attempt::skip(const std::string& why) {
    if (target_.on_empty == "fail") {
        throw Error(ERRCODE_NO_DATA_FOUND, why)
            .with_hint(format("Allow this with {}.", target_.register_call("on_empty => 'skip'")));
    }
    const Strings passed_over = strings_of(warnings_, [](const Error& warning) { return warning.message; });
    end(Status::Skipped, entry_.counts, join(joined({why}, passed_over), "; "));
}

void Attempt::waive(const Sources& sources) {
    // A CSV or a given relation lacks that column, so for a target of envelopes it is a plain copy of the
    // table.
    const bool may_be_copy = sources.has_source() && !sources.is_registered_source &&
                             target_.has_envelopes() && target_.payload_column.empty();
    if (may_be_copy || (sources.file && sources.file->is_json_lines())) target_.payload_column = kFilePayload;
    if (request_.purpose == Purpose::RetryRejects || request_.purpose == Purpose::Approve) {
        target_.had_partial_events = has_read_json_lines(target_.id);
    } else if (request_.purpose == Purpose::Load && !request_.is_full(target_) && !target_.is_psa) {
        // A plain copy waives these options below, yet retries and overtakes the feed's key changes.
        target_.had_partial_events = target_.had_key_changes = target_.can_change_keys();
    }
    waive_options(target_, request_.purpose);
    if (!sources.has_source() || (sources.is_registered_source && !request_.forgets_positions)) return;
    pg::with_scratch([&] {
        const TableDesc source = sources.describe_source();
        if (request_.forgets_positions || lacks_payloads(target_, source))
            waive_feed_columns(target_, TableDesc(target_.relation, NoLock), source);
        else if (sources.file && lacks_watermark(target_, source))
            target_.watermark_column.clear();
    });
}

JobTerms Attempt::terms(const Sources& sources, bool excludes_writers) const {
    JobTerms terms{request_.purpose};
    terms.full = request_.is_full(target_);
    terms.force = request_.force;
    terms.dry_run = request_.dry_run;
    terms.only_blocked_deletes = request_.only_blocked_deletes;
    terms.forgets_positions = request_.forgets_positions;
    terms.consumes_source = sources.is_consumed;
    terms.reads_file = sources.file != nullptr;
    terms.may_be_rerun = !terms.full && !sources.is_consumed && may_be_rerun(target_, entry_.file);
    terms.tracks_watermark = tracks_watermark(sources);
    terms.excludes_writers = excludes_writers;
    terms.load_id = entry_.load_id;
    terms.replays_past = request_.effective_at.has_value();
    return terms;
}

void Attempt::load(const Sources& sources) {
    const TableDesc desc(request_.target, NoLock);
    require_supported(desc);
    adapter().require_supported(target_, desc);
    adapter().require_placed(target_);
    if (request_.inspect == nullptr && !previous_.load_id)
        require_new_first_load_id(target_, desc, previous_, entry_.load_id);
    const Triggers triggers(desc.id);
    // Where a trigger may skip rows, a load could not tell that it had met a writer.
    const bool excludes_writers = precautions_.excludes_writers || triggers.before_row;
    if (excludes_writers) lock_out_writers(desc.id);

    std::optional<TableDesc> source, delete_source, whole_source;
    Job job{terms(sources, excludes_writers), target_, desc, triggers, previous_, catalog_for(request_)};
    owner_ = CurrentResourceOwner;
    if (sources.has_source()) job.source = &source.emplace(sources.describe_source());
    job.file = sources.file.get();
    if (sources.delete_source != InvalidOid)
        job.delete_source = &delete_source.emplace(sources.delete_source, NoLock);
    if (sources.looked_up != InvalidOid) job.whole_source = &whole_source.emplace(sources.looked_up, NoLock);
    if (sources.is_consumed) consumption_.emplace(target_, sources.source);
    job.attempt = &log_;
    pg::Moment moment(joined(relations_read(job), views_of(checks_)), &precautions_.also_read);
    job.instant = request_.effective_at.value_or(
        std::max(GetCurrentTimestamp(), previous_.stamped_at.value_or(DT_NOBEGIN) + 1));

    bookmark_ = bookmark_horizon();
    if (may_read_other_nodes(sources)) bookmark_ = adapter().limit_bookmark(bookmark_);
    job.snapshot = moment.snapshot();
    if (IsolationUsesXactSnapshot() && read_state(target_.id, job.snapshot).load_id != previous_.load_id)
        throw concurrent_write(desc);

    pg::call(PushCopiedSnapshot, job.snapshot);
    entry_.data_as_of = data_as_of(job, request_, sources);
    entry_.reports_loss = is_loss_unreported_ && reads_only_what_is_new(job, sources);
    if (entry_.reports_loss) warnings_.push_back(lost_rows_not_read_again(target_));
    if (job.forgets_positions && sources.has_source() && !sources.is_registered_source &&
        entry_.before.watermark)
        warnings_.push_back(source_read_again_after_resync(target_));
    other_bookmarks_.emplace(desc.id);
    if (derivation_) timed("comparing", entry_.times.compare, [&] { derive(job); });
    checks_.empty() ? pass(job, sources, moment) : pass_with_checks(job, sources, moment);
    pg::call(PopActiveSnapshot);
}

// Checks need the change written, even that of a dry run. If it is not to stay, it is rolled back, and a
// second pass holds it. That pass reads as of the same moment, and so holds what the checks saw.
void Attempt::pass_with_checks(Job& job, const Sources& sources, const pg::Moment& moment) {
    job.dry_run = false;
    const std::optional<Error> error = pg::attempt_keeping_if([&] {
        pg::with_scratch([&] { pass(job, sources, moment); });
        return !is_taken_back_;
    });
    if (error) throw Error(*error);
    // The change of an approve is held already.
    if (!is_taken_back_ || request_.steering != nullptr) return;
    job.dry_run = request_.dry_run;
    // Without it, no shortcut writes while it compares.
    job.attempt = nullptr;
    pass(job, sources, moment);
}

void Attempt::pass(Job& job, const Sources& sources, const pg::Moment& moment) {
    std::unique_ptr<Engine> engine;
    timed("comparing", entry_.times.compare, [&] {
        if (is_remote(job.desc.id)) return adapter().make_engine(job, engine);
        engine = make_local_engine(job);
    });
    is_preparing_ = true;
    if (request_.steering != nullptr) request_.steering->prepare(job, *engine);
    is_preparing_ = false;
    decide(job, *engine, sources);
    moment.verify();
    engine->close();
}

void Attempt::timed(const char* phase, int64& total, Action action) {
    const TimestampTz start = GetCurrentTimestamp();
    in_phase(entry_.load_id, entry_.target, phase, action);
    total += GetCurrentTimestamp() - start;
}

void Attempt::derive(Job& job) {
    derivation_->prepare(job, request_.mode == "full" || job.delete_source != nullptr);
    entry_.mode = job.subset != nullptr ? "derived" : "full";
}

void Attempt::decide(const Job& job, Engine& engine, const Sources& sources) {
    timed("comparing", entry_.times.compare, [&] { engine.propose(); });
    if (needs_columns(engine) || has_nothing_to_do(job, engine)) return;

    const auto judge = [&] { return judge_stability(job, engine.tally(), request_.steering != nullptr); };
    Instability instability = judge();
    // Also for a change that will be held, so that approve has nothing left to decide.
    timed("checking", entry_.times.check, [&] { engine.validate(); });
    for (bool applied = false; !applied;) {
        if (!instability) instability = judge();
        // A dry run reports its checks whatever the thresholds say.
        const bool holds = request_.dry_run ? job.dry_run : instability || is_taken_back_;
        if (holds) return hold(job, engine, sources, instability);
        timed("applying", entry_.times.apply, [&] {
            if (consumption_) consumption_->find_rows(job);
            applied = engine.apply();
        });
    }
    check(job, engine, sources);
}

// The change is written, and nobody else sees it yet.
void Attempt::check(const Job& job, Engine& engine, const Sources& sources) {
    Tally tally = engine.tally();
    if (request_.steering != nullptr)
        timed("applying", entry_.times.apply, [&] { request_.steering->complete(job, engine, tally); });
    if (request_.inspect != nullptr) {
        (*request_.inspect)(job, tally);
        return end_unchanged(Status::DryRun, tally, "");
    }
    if (!checks_.empty() && tally.inserted + tally.updated + tally.deleted > 0) {
        timed("checking", entry_.times.check,
              [&] { run_checks(job, tally, checks_, request_.waivers, entry_.checks); });
    }
    is_taken_back_ = request_.dry_run || !check_failures(entry_).empty();
    if (!is_taken_back_)
        return timed("applying", entry_.times.apply, [&] { succeed(job, engine, sources, tally); });
    if (request_.steering != nullptr) end_stopped(tally, {});
}

// More may have landed since the last attempt. But a key that its new column does not match would never end.
bool Attempt::needs_columns(Engine& engine) {
    if (target_.payload_column.empty()) return false;
    for (const pg::Field& column : engine.tally().new_columns) {
        if (contains(added_columns_, column.name)) {
            throw Error(
                ERRCODE_INVALID_COLUMN_DEFINITION,
                format("the payload key \"{}\" cannot be a column of {}", shorten(column.name), target_.name))
                .with_hint(format("Call {}.", target_.register_call("on_new_column => 'ignore'")));
        }
        precautions_.new_columns.push_back(column);
        needs_columns_ = true;
    }
    return needs_columns_;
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
    append(warnings_, tally.warnings);
    end_unchanged(Status::Skipped, tally, format("{} is empty", job.source->name));
    return true;
}

// Any view may depend on the bookmark.
bool Attempt::reads_only_what_is_new(const Job& job, const Sources& sources) const {
    if (job.full || job.consumes_source) return false;
    const Progress& progress = previous_.progress;
    const bool may_use_bookmark = sources.is_registered_source &&
                                  pg::relation_kind(sources.source) == RELKIND_VIEW &&
                                  progress.bookmark_at != DT_NOBEGIN;
    return watched_file_ || may_use_bookmark || (job.tracks_watermark && progress.watermark);
}

bool Attempt::tracks_watermark(const Sources& sources) const {
    return sources.is_registered_source && !target_.watermark_column.empty();
}

}  // namespace loadguard
