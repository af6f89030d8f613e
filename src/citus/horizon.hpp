// How far a bookmark may advance where a source can read rows on other nodes.
#pragma once

#include "pg/server.hpp"

namespace loadguard {

// Takes this node's bookmark_horizon(), and gives that of all the nodes.
std::optional<TimestampTz> bookmark_horizon_of_cluster(std::optional<TimestampTz> until);

}  // namespace loadguard
