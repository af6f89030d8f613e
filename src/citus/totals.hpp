// Adding up what the shards report.
#pragma once

#include "citus/protocol.hpp"

namespace loadguard {

Tally total_of(const Job& job, const std::vector<ShardReport>& shard_reports);
Discoveries pooled(const std::vector<ShardReport>& shard_reports);

}  // namespace loadguard
