// Getting each row of a load's sources to the shard of its key.
#pragma once

#include "citus/protocol.hpp"
#include "citus/transit.hpp"

namespace loadguard {

// Fills in the opening's sources, and routes those that do not lie beside the target. Returns whether one of
// those asked for the bookmark.
bool route_sources(const Job& job, const ShardKey& key, Transit& transit, Opening& opening);

}  // namespace loadguard
