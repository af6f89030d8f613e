#include "resolve/record_past.hpp"

namespace loadguard {

RecordPast::RecordPast(const Job& job, TableReader& table, Batch& batch)
    : psa_(batch.psa),
      table_(table),
      tombstones_(batch.tombstones),
      description_(pg::describe(job.desc.fields())),
      stored_keys_(psa_.sort_keys(joined(batch.position, psa_.record_order))),
      position_order_(psa_.sort_keys(batch.position)),
      stored_order_(stored_keys_),
      passed_(description_),
      repeat_(description_) {}

// Reads backwards from the latest record to the first that is not after the earliest event.
void RecordPast::open(KeyGroup& group, const Event& earliest) {
    // A sorter gives back its files after its last row.
    while (next_) next_ = ahead_->next();
    ahead_.reset();
    MemoryContextReset(key_context_);
    is_passed_new_ = is_absence_ahead_ = is_repeat_ahead_ = false;
    const bool has_rejects = group.count(Origin::Kind::OpenReject) + group.count(Origin::Kind::Retry) > 0;
    const auto visit = [&](const StoredRow& stored) {
        // Only the record before a delete tells whether a snapshot made it.
        if (position_order_.compare(stored.row, earliest.row) > 0 ||
            (has_rejects && is_delete_record(psa_, stored.row))) {
            if (!ahead_)
                pg::in_context(key_context_,
                               [&] { ahead_.emplace(description_, stored_keys_, pg::MemoryUse::Store); });
            ahead_->add(stored.row);
            return true;
        }
        if (!std::exchange(is_passed_new_, true) || stored_order_.compare(stored.row, passed_.row()) > 0)
            passed_.keep(stored.row);
        return false;
    };
    table_.walk_back(group.first_row(), count_of(psa_.key), visit);
    if (ahead_) next_ = ahead_->next();
    has_passed_ = is_passed_new_;
    // Each partition is read on its own, so one may have given older deletes.
    while (next_ && has_passed_ && stored_order_.compare(*next_, passed_.row()) < 0) next_ = ahead_->next();
    if (has_rejects) find_dropped_repeat(group.first_row());
}

// A load of whole rows drops a repeat even after a reject. Later events are then filled from the record that
// it repeated, and not from that reject.
void RecordPast::find_dropped_repeat(pg::Row key) {
    const std::optional<Event> dropped = tombstones_.find(key);
    is_repeat_ahead_ = dropped && dropped->kind != EventKind::Absence;
    if (is_repeat_ahead_) repeat_.keep(dropped->row);
}

// A snapshot's delete has no position of its own, and copies that of the record before it.
void RecordPast::pass_next() {
    is_absence_ahead_ =
        has_passed_ && is_delete_record(psa_, *next_) && position_order_.compare(*next_, passed_.row()) == 0;
    passed_.keep(*next_);
    has_passed_ = is_passed_new_ = true;
    next_ = ahead_->next();
}

Past::Place RecordPast::place(const Event& event) {
    while (next_ && position_order_.compare(*next_, event.row) <= 0) pass_next();
    if (is_repeat_ahead_ && position_order_.compare(repeat_.row(), event.row) < 0) {
        is_repeat_ahead_ = false;
        is_passed_new_ = has_passed_;
    }
    // The key was still live for the rejects that came before the snapshot.
    if (is_absence_ahead_ && !came_before(event, passed_.row())) {
        is_absence_ahead_ = false;
        is_passed_new_ = true;
    }
    if (!std::exchange(is_passed_new_, false)) return {std::nullopt, next_.has_value()};
    const bool is_delete = is_delete_record(psa_, passed_.row()) && !is_absence_ahead_;
    return {Event{passed_.row(), {}, is_delete ? EventKind::Delete : EventKind::Upsert}, next_.has_value()};
}

bool RecordPast::came_before(const Event& event, pg::Row record) const {
    return event.origin.is_reject() && event.row.as_int64(psa_.timestamp) < record.as_int64(psa_.timestamp);
}

}  // namespace loadguard
