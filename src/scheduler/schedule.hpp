// The option load_every.
#pragma once

#include "pg/util.hpp"

namespace loadguard {

// Queues the tables that are due, a batch for each role.
// Returns when to look again, if any table has a schedule.
std::optional<TimestampTz> queue_due_loads();

}  // namespace loadguard
