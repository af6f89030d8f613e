// What a caller asks of one load.
#pragma once

#include "change/job.hpp"

namespace loadguard {

struct Request {
    Oid target = InvalidOid;
    Purpose purpose = Purpose::Load;
    // Those that are not given are the target's.
    Oid source = InvalidOid, delete_source = InvalidOid;
    std::optional<std::string> mode;
    bool dry_run = false, force = false;
    // With Purpose::RetryRejects: only the deletes that a foreign key blocked.
    bool only_blocked_deletes = false;
    std::optional<TimestampTz> effective_at;

    bool is_full(const Target& options) const {
        return purpose == Purpose::Load && mode.value_or(options.mode) == "full";
    }
    // The SQL that repeats it with force => true.
    std::string forced_sql(const Target& options) const;
};

// Throws for misuse, which is the caller's error and not a failed load.
Target admit(const Request& request);

// Also misuse, but only known once no other load can run.
void require_valid_instant(const Request& request, const Target& target, const TargetState& previous);

}  // namespace loadguard
