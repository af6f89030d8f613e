// A load on one shard, which lasts over several of the coordinator's statements.
#pragma once

#include "citus/protocol.hpp"

namespace loadguard {

// Runs one step, from Task::Begin to Task::Close, and returns the reply.
std::string take_step(const Brief& brief, const Message& message);

}  // namespace loadguard
