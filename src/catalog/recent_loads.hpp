// A target's latest loads, at a cost that does not grow with the log.
#pragma once

#include "catalog/load_log.hpp"

namespace loadguard {

struct RecentLoad {
    int64 id = 0;
    Status status = Status::Running;
    TimestampTz ended_at = 0;
    std::optional<TimestampTz> data_as_of;
    int64 changed = 0, rejected = 0;
    // Whether it is a plain load, into a table that had rows: only those say what is usual.
    bool is_ordinary = false;
};

// Walks the log's index itself, as no plan is sure to, and as this is done for every table in turn. Valid
// until the enclosing with_scratch() ends.
class RecentLoads {
public:
    explicit RecentLoads(Snapshot snapshot);

    // Those that ended so, newest first, until the callback returns false. Leaves out dry runs, erasures, and
    // idle retries.
    void for_each(int64 target_id, Status status, Callback<bool(const RecentLoad&)> visit) const;

private:
    struct Columns {
        int target_id, status, load_id, action, is_dry_run, ended_at, stamped_at, data_as_of;
        int inserted, updated, deleted, unchanged, rejected, target_rows;
    };

    Counts counts_in_row() const;
    // Nothing for one that is left out.
    std::optional<RecentLoad> load_in_row(Status status) const;

    Snapshot snapshot_;
    Relation log_, index_;
    Columns at_{};
    pg::Row row_;
};

}  // namespace loadguard
