// The defaults that the coordinator computes for the shards, as it would for a hand-written INSERT. A shard
// has no sequences, and the copies of a reference table must all get the same values.
#pragma once

#include "citus/cluster.hpp"
#include "citus/transit.hpp"

namespace loadguard {

std::vector<BorrowedDefault> describe_defaults(const TableDesc& desc);

// Sends each shard a value of each volatile default for every row that may need one.
void draw_defaults(const Job& job, const std::vector<ShardAddress>& shards,
                   const std::vector<ShardReport>& shard_reports, Transit& transit);

}  // namespace loadguard
