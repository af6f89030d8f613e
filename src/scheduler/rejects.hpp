// What the workers need to know of a target's open rejects.
#pragma once

#include "catalog/target.hpp"

namespace loadguard {

struct OpenRejectCounts {
    // Those that an incremental load tries again.
    int64 retried = 0;
    int64 blocked_deletes = 0;
};

OpenRejectCounts count_open_rejects(const Target& target);
// The same for the same rows rejected for the same reasons, by whichever loads.
std::string digest_of_open_rejects(const Target& target);
Strings loads_with_open_rejects(const Target& target);

}  // namespace loadguard
