// The rows that one load sets aside.
#pragma once

#include "store/open_rejects.hpp"

namespace loadguard {

struct Reject {
    pg::Row row;  // starts with the target's columns
    Origin origin;
    bool is_delete;
    Violation violation;
    // A newer version of the key came in the same load, so there is nothing to put right.
    bool superseded = false;
};

class Rejects {
public:
    // The columns are those that the source supplies; a rejected upsert shows no others.
    Rejects(const Job& job, ColumnSet supplied);

    // Keeps a row of the source or the delete source as it arrived, in case it is rejected later.
    Origin keep(Origin::Kind kind, MinimalTuple raw);

    // A retry that fails again stays open, and gets no new row.
    void add(const Reject& reject);
    OpenRejects& earlier() { return earlier_; }

    // Each row starts with the target's columns.
    void for_each(pg::RowCallback visit) { rows_.for_each(visit); }
    int64 count() const { return count_; }
    int64 count_from_source() const { return count_from_source_; }

    // For a load that succeeds; also closes the earlier ones that it has settled.
    void write();
    // For an aborted load or a dry run. What it would have closed is noted for approve.
    void write_for_reading();

private:
    void insert(bool open);
    void note_superseded(const pg::RowStore& complete);

    const Job& job_;
    ColumnSet supplied_;
    OpenRejects earlier_;
    std::optional<pg::RowStore> arrivals_[2];  // by Origin::Kind
    pg::RowStore rows_;
    pg::Row row_;
    std::optional<Violation> obstacle_to_undo_;
    int64 count_ = 0, count_from_source_ = 0;
};

}  // namespace loadguard
