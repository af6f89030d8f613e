#include "scheduler/idle_poll.hpp"

#include "catalog/held.hpp"
#include "catalog/withdrawn.hpp"
#include "commands/past_load.hpp"
#include "derive/positions.hpp"
#include "load/as_owner.hpp"
#include "load/holding.hpp"
#include "scheduler/held_digest.hpp"
#include "scheduler/rejects.hpp"
#include "source/row_matcher.hpp"

namespace loadguard {

IdlePoll::IdlePoll(const Target& target)
    : target_(target),
      state_(read_state(target.id)),
      open_rejects_(digest_of_open_rejects(target)),
      rows_under_review_(source_row_fields()) {
    const std::optional<int64> holder = latest_holder(target.id, Status::Aborted);
    if (holder) held_change_ = digest_of_held_change(target, *holder);
    is_other_change_held_ =
        held_change_ &&
        pg::catalog("SELECT FROM loadguard.loads WHERE load_id = $1 AND NOT is_like_poll", {*holder}) > 0;
    read_previous_load();
    if (holder && target.mode == "incremental") read_rows_under_review(*holder);
}

// That a poll succeeds again says nothing of a change that is held from another source or mode.
void IdlePoll::read_previous_load() {
    const std::string sql = format(
        "SELECT CASE status WHEN 'succeeded' THEN rows_staged END, rows_stale FROM loadguard.loads l"
        " WHERE target_id = $1 AND action <> 'erase' AND NOT {}"
        " AND (status = 'succeeded' OR (status NOT IN ('dry_run', 'skipped') AND NOT $2)) ORDER BY load_id "
        "DESC LIMIT 1",
        kIsIdleRetrySql);
    if (is_other_change_held_) rows_staged_ = 0;
    pg::catalog(sql.c_str(), {target_.id, is_other_change_held_}, [&](pg::Row row) {
        rows_staged_ = row.optional_int64(0);
        rows_stale_ = row.as_int64(1);
    });
}

// A change that can no longer be approved is not worth keeping.
void IdlePoll::read_rows_under_review(int64 aborted_load) {
    if (const std::optional<WithdrawnLoad> withdrawn = read_withdrawn(aborted_load)) {
        is_under_review_ = withdrawn->bookmark_at && has_same_options(target_.id, aborted_load) &&
                           read_source_rows(aborted_load, rows_under_review_);
        return;
    }
    if (!contains(held_loads(target_.id), aborted_load)) return;
    const auto require_approvable = [&] {
        const PastLoad load(aborted_load);
        require_held_rejects(load, require_held(load, as_owner_of, nullptr), nullptr);
        is_under_review_ = load.mode == "incremental";
    };
    pg::attempt(require_approvable);
    is_under_review_ = is_under_review_ && read_source_rows(aborted_load, rows_under_review_);
}

bool IdlePoll::read_all_under_review(const LogEntry& entry) {
    pg::RowStore rows(source_row_fields());
    if (!is_under_review_ || !read_source_rows(entry.load_id, rows)) return false;
    RowMatcher matcher(rows_under_review_);
    rows.for_each([&](pg::Row row) { matcher.offer({InvalidOid, {}, row.as_bool(1), row.values[0], 0}); });
    return matcher.match([](Oid, ItemPointerData) {}).gone == 0;
}

bool IdlePoll::was_idle(const Request& request, const LogEntry& entry) {
    // Holding the same change again, or with more rows of a live feed, would take it from under whoever is
    // reviewing it.
    if (entry.status == Status::Aborted) {
        return is_other_change_held_ || read_all_under_review(entry) ||
               (held_change_ && held_change_ == digest_of_held_change(target_, entry.load_id));
    }
    if (entry.status != Status::Succeeded) return entry.status == Status::Skipped;
    const Counts& counts = entry.counts;
    if (counts.inserted + counts.updated + counts.deleted > 0 || entry.file) return false;
    if (digest_of_open_rejects(target_) != open_rejects_) return false;
    return request.purpose == Purpose::RetryRejects || read_nothing_new(entry);
}

// A first success, or one after a failure, is news. So are rows to consume, rows for a bookmark to pass,
// a delete to remember, and rows that have turned stale.
bool IdlePoll::read_nothing_new(const LogEntry& entry) const {
    if (!rows_staged_) return false;
    const TargetState state = read_state(target_.id);
    if (!is_other_change_held_ && (entry.reports_loss || state.supplied_columns != state_.supplied_columns))
        return false;
    if (target_.is_derived())
        return derive::have_same_inputs(target_.relation, state_.progress.inputs, state.progress.inputs);
    if (entry.counts.staged == 0) return true;
    if (target_.consume_source) return false;
    if (!target_.is_psa && rows_of_load(target_, Artefact::Tombstone, entry.load_id, as_owner_of) > 0)
        return false;
    // An older snapshot is known by this. One that the poll's own clock stamped would be news every time.
    const TimestampTz snapshot = state.progress.snapshot_start;
    if (snapshot != state_.progress.snapshot_start && snapshot < entry.started_at) return false;
    const bool is_full = target_.mode == "full", has_watermark = !target_.watermark_column.empty();
    // A lookback reads old versions again as a matter of course.
    if (entry.counts.stale > rows_stale_ && (is_full || !has_watermark)) return false;
    if (has_watermark) return state.progress.watermark == state_.progress.watermark;
    return is_full || entry.counts.staged == *rows_staged_;
}

}  // namespace loadguard
