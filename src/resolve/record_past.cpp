#include "resolve/record_past.hpp"

namespace loadguard {

RecordPast::RecordPast(const Job& job, TableReader& table, const Batch& batch)
    : psa_(batch.psa),
      table_(table),
      description_(pg::describe(job.desc.fields())),
      stored_keys_(psa_.sort_keys(joined(batch.position, psa_.record_order))),
      position_order_(psa_.sort_keys(batch.position)),
      stored_order_(stored_keys_),
      passed_(description_) {}

// Reads backwards from the latest record to the first that is not after the earliest event.
void RecordPast::open(KeyGroup& group, const Event& earliest) {
    // A sorter gives back its files after its last row.
    while (next_) next_ = ahead_->next();
    ahead_.reset();
    MemoryContextReset(key_context_);
    is_passed_new_ = false;
    const auto visit = [&](const StoredRow& stored) {
        if (position_order_.compare(stored.row, earliest.row) > 0) {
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
}

Past::Place RecordPast::place(const Event& event) {
    for (; next_ && position_order_.compare(*next_, event.row) <= 0; next_ = ahead_->next()) {
        passed_.keep(*next_);
        is_passed_new_ = true;
    }
    if (!std::exchange(is_passed_new_, false)) return {std::nullopt, next_.has_value()};
    const EventKind kind = is_delete_record(psa_, passed_.row()) ? EventKind::Delete : EventKind::Upsert;
    return {Event{passed_.row(), {}, kind}, next_.has_value()};
}

}  // namespace loadguard
