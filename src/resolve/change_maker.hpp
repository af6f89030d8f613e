// What applying an event does to the stored row of its key.
#pragma once

#include "checksum/encoder.hpp"
#include "store/proposal.hpp"

namespace loadguard {

// The delete that a truncate implies for one row.
inline Event truncation_of(const StoredRow& stored) {
    return {stored.row, {Origin::Kind::Implied}, EventKind::Truncated};
}

class ChangeMaker {
public:
    ChangeMaker(const Job& job, Proposal& proposal);

    // Nothing if the event leaves the table as it is. The change's row is valid until the next call.
    std::optional<Change> make(const Event& event, const StoredRow* stored);
    // Adds the delete to the proposal. Returns whether there was one to add.
    bool delete_truncated(const StoredRow& stored);
    bool same_content(const Event& left, const Event& right);

private:
    Change make_insert(const Event& event);
    std::optional<Change> make_update(const Event& event, const StoredRow& stored);
    Change make_delete(const Event& event, const StoredRow& stored);
    Change change_of(const Event& event, Operation operation, RowAddress address, ColumnSet columns) const;

    const Job& job_;
    Proposal& proposal_;
    Positions order_, data_columns_;
    ColumnSet untracked_, supplied_;
    RowEncoder encoder_;
    pg::Row row_;
    int inserted_at_, updated_at_, deleted_at_, load_id_;
};

}  // namespace loadguard
