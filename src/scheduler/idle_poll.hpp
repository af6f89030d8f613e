// Telling whether a load that nobody asked for found anything. If not, it is rolled back, log row and all.
#pragma once

#include "load/driver.hpp"

namespace loadguard {

class IdlePoll {
public:
    // Before the load, with the target locked. Valid until the enclosing with_scratch() ends.
    explicit IdlePoll(const Target& target);
    bool was_idle(const Request& request, const LogEntry& entry);

private:
    void read_previous_load();
    void read_rows_under_review(int64 aborted_load);
    bool read_all_under_review(const LogEntry& entry);
    bool read_nothing_new(const LogEntry& entry) const;

    Target target_;
    TargetState state_;
    std::string open_rejects_;
    // Of the previous load, if it succeeded.
    std::optional<int64> rows_staged_;
    int64 rows_stale_ = 0;
    // Of the aborted load that is held, and whether that was unlike a poll.
    std::optional<std::string> held_change_;
    bool is_other_change_held_ = false;
    // Whether an incremental load is held for approval, and the source rows that it read.
    bool is_under_review_ = false;
    pg::RowStore rows_under_review_;
};

}  // namespace loadguard
