#include "worker/idle_poll.hpp"

#include "worker/rejects.hpp"

namespace loadguard {

IdlePoll::IdlePoll(const Target& target)
    : target_(target), state_(read_state(target.id)), open_rejects_(digest_of_open_rejects(target)) {
    pg::catalog(
        "SELECT CASE status WHEN 'succeeded' THEN rows_staged END FROM loadguard.loads"
        " WHERE target_id = $1 AND status NOT IN ('dry_run', 'skipped') ORDER BY load_id DESC LIMIT 1",
        {target.id}, [&](pg::Row row) { rows_staged_ = row.optional_int64(0); });
}

bool IdlePoll::was_idle(const Request& request, const LogEntry& entry) const {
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
    if (!target_.watermark_column.empty()) return state.watermark == state_.watermark;
    return target_.mode == "full" || entry.counts.staged == *rows_staged_;
}

}  // namespace loadguard
