// How far a bookmark may advance where a source can read rows on other nodes.
#pragma once

#include "pg/server.hpp"

namespace loadguard {

// settled_until(), over all the nodes of a Citus cluster.
std::optional<TimestampTz> settled_in_cluster();

}  // namespace loadguard
