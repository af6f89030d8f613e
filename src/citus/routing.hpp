// Getting each row of a load's sources to the shard of its key.
#pragma once

#include "citus/protocol.hpp"
#include "citus/transit.hpp"

namespace loadguard {

// What only the coordinator has learnt by reading the source.
struct Routed {
    bool used_bookmark = false;
    pg::Fields new_columns{};
};

// Fills in the opening's sources, and routes those that do not lie beside the target.
Routed route_sources(const Job& job, const ShardKey& key, Transit& transit, Opening& opening);

}  // namespace loadguard
