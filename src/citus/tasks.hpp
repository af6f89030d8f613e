// What the coordinator can ask of a shard.
#pragma once

#include "pg/server.hpp"

namespace loadguard {

enum class Task : uint8 {
    // The steps of a load, from Begin to Close. The shard keeps an engine between them.
    Begin,
    Open,
    Prepare,
    Propose,
    Validate,
    Apply,
    Hold,
    Conclude,
    Digest,
    Consume,
    KeepRows,
    ConsumeKept,
    EmptyTransit,
    Close,
    // Each of these stands alone.
    Erase,
    Diff,
    Timeline,
};

}  // namespace loadguard
