// The engine of a Citus table. Each shard runs the usual one, and only counts come back.
#pragma once

#include "load/engine.hpp"

namespace loadguard {

// Routes the sources, and opens the load on the shards.
std::unique_ptr<Engine> make_cluster_engine(const Job& job);

}  // namespace loadguard
