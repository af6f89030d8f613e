// Getting each row of a load's sources to the shard of its key.
#pragma once

#include "citus/protocol.hpp"
#include "citus/transit.hpp"

namespace loadguard {

// Fills in the opening's sources, and routes those that do not lie beside the target. Returns the keys of
// payloads that the target has no column for, which only the coordinator learns.
pg::Fields route_sources(const Job& job, const ShardKey& key, Transit& transit, Opening& opening);

}  // namespace loadguard
