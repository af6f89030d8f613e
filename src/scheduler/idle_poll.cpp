#include "scheduler/idle_poll.hpp"

#include "scheduler/held_digest.hpp"
#include "scheduler/rejects.hpp"

namespace loadguard {

IdlePoll::IdlePoll(const Target& target)
    : target_(target), state_(read_state(target.id)), open_rejects_(digest_of_open_rejects(target)) {
    std::optional<int64> aborted_load;
    pg::catalog(
        "SELECT CASE status WHEN 'succeeded' THEN rows_staged END, CASE status WHEN 'aborted' THEN load_id "
        "END"
        " FROM loadguard.loads WHERE target_id = $1 AND status NOT IN ('dry_run', 'skipped')"
        " ORDER BY load_id DESC LIMIT 1",
        {target.id}, [&](pg::Row row) {
            rows_staged_ = row.optional_int64(0);
            aborted_load = row.optional_int64(1);
        });
    if (aborted_load) held_change_ = digest_of_held_change(target, *aborted_load);
}

bool IdlePoll::was_idle(const Request& request, const LogEntry& entry) const {
    // Holding the same change again would take it from under whoever is reviewing it.
    if (entry.status == Status::Aborted)
        return held_change_ && held_change_ == digest_of_held_change(target_, entry.load_id);
    if (entry.status != Status::Succeeded) return entry.status == Status::Skipped;
    const Counts& counts = entry.counts;
    if (counts.inserted + counts.updated + counts.deleted > 0) return false;
    if (digest_of_open_rejects(target_) != open_rejects_) return false;
    return request.purpose == Purpose::RetryRejects || read_nothing_new(entry);
}

// A first success, or one after a failure, is news. So are rows to consume, and rows for a bookmark to pass.
bool IdlePoll::read_nothing_new(const LogEntry& entry) const {
    if (!rows_staged_) return false;
    const TargetState state = read_state(target_.id);
    if (state.supplied_columns != state_.supplied_columns) return false;
    if (entry.counts.staged == 0) return true;
    if (target_.consume_source) return false;
    if (!target_.watermark_column.empty()) return state.progress.watermark == state_.progress.watermark;
    return target_.mode == "full" || entry.counts.staged == *rows_staged_;
}

}  // namespace loadguard
