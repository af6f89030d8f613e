#include "resolve/change_maker.hpp"

namespace loadguard {

ChangeMaker::ChangeMaker(const Job& job, Proposal& proposal)
    : job_(job),
      proposal_(proposal),
      order_(proposal.feed.order_in_target()),
      untracked_(job.desc.positions_of(job.target.untracked_columns)),
      supplied_(proposal.feed.supplied()),
      encoder_(job.desc.fields()),
      row_(pg::Row::allocate(proposal.feed.width())),
      inserted_at_(job.desc.position_of(kRowInsertedAt)),
      updated_at_(job.desc.position_of(kRowUpdatedAt)),
      deleted_at_(job.desc.position_of(kRowDeletedAt)),
      load_id_(job.desc.position_of(kRowLoadId)) {
    for (int column = 0; column < job.desc.width(); column++) {
        if (!is_row_column(job.desc.columns[column].name)) data_columns_.push_back(column);
    }
}

std::optional<Change> ChangeMaker::make(const Event& event, const StoredRow* stored) {
    if (event.is_delete())
        return stored != nullptr ? std::optional(make_delete(event, *stored)) : std::nullopt;
    if (event.carried) proposal_.written.add_all(*event.carried);
    row_.take_all(event.row, proposal_.feed.width());
    row_.set_int64(updated_at_, job_.instant);
    row_.set_int64(load_id_, job_.load_id);
    return stored == nullptr ? make_insert(event) : make_update(event, *stored);
}

Change ChangeMaker::change_of(const Event& event, Operation operation, RowAddress address,
                              ColumnSet columns) const {
    Change change{{row_, event.origin, event.kind, event.arrived_at},
                  kNoChange,
                  operation,
                  address,
                  std::move(columns)};
    if (!event.partial) return change;
    // If the change is rejected later, the earlier events of its key have been counted as unchanged.
    change.partial = event.partial;
    change.carried = event.carried;
    keep_filled_values(change);
    return change;
}

Change ChangeMaker::make_insert(const Event& event) {
    row_.set_int64(inserted_at_, job_.instant);
    row_.set_int64(deleted_at_, kEndOfTime);
    return change_of(event, Operation::Insert, 0, event.carried ? *event.carried : supplied_);
}

std::optional<Change> ChangeMaker::make_update(const Event& event, const StoredRow& stored) {
    const ColumnSet& carried = event.carried ? *event.carried : supplied_;
    ColumnSet changed;
    bool is_change = false;
    for (const int column : data_columns_) {
        if (carried.has(column) && !encoder_.same_value(column, event.row, stored.row)) {
            changed.add(column);
            is_change = is_change || !untracked_.has(column);
        } else {
            // The stored form stays, so that a large value is not written again.
            row_.take(column, stored.row, column);
        }
    }
    if (!is_change) return std::nullopt;
    proposal_.altered.add_all(changed);
    changed.add(updated_at_);
    changed.add(load_id_);
    row_.take(inserted_at_, stored.row, inserted_at_);
    row_.take(deleted_at_, stored.row, deleted_at_);
    return change_of(event, Operation::Update, stored.address, std::move(changed));
}

// The row is the stored one, but a flagged delete keeps its own position, by which later arrivals are judged.
Change ChangeMaker::make_delete(const Event& event, const StoredRow& stored) {
    event.kind == EventKind::Absence || event.kind == EventKind::Truncated
        ? row_.clear(proposal_.feed.width())
        : row_.take_all(event.row, proposal_.feed.width());
    row_.take_all(stored.row, job_.desc.width());
    if (event.kind == EventKind::Delete) {
        for (const int column : order_) row_.take(column, event.row, column);
    }
    return change_of(event, Operation::Delete, stored.address, {});
}

bool ChangeMaker::delete_truncated(const StoredRow& stored) {
    const std::optional<Change> change = make(truncation_of(stored), &stored);
    if (change) proposal_.changes.add(*change, &stored);
    return change.has_value();
}

bool ChangeMaker::same_content(const Event& left, const Event& right) {
    if (left.flaw || right.flaw || left.is_delete() != right.is_delete()) return false;
    return left.is_delete() || encoder_.same_values(data_columns_, left.row, right.row);
}

}  // namespace loadguard
