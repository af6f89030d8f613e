// Telling whether a load that nobody asked for found anything. If not, it is rolled back, log row and all.
#pragma once

#include "load/driver.hpp"

namespace loadguard {

class IdlePoll {
public:
    // Before the load, with the target locked.
    explicit IdlePoll(const Target& target);
    bool was_idle(const Request& request, const LogEntry& entry) const;

private:
    bool read_nothing_new(const LogEntry& entry) const;

    Target target_;
    TargetState state_;
    std::string open_rejects_;
    // Of the previous load, if it succeeded.
    std::optional<int64> rows_staged_;
    // Of the previous load, if it aborted.
    std::optional<std::string> held_change_;
};

}  // namespace loadguard
