// Telling the planner how many rows the load in hand has written.
//
// Statistics never know of a load that is still running, so the planner would take `row_load_id = <that
// load>` for one row. A join of the new versions with the old could then take time in the square of their
// number.
#pragma once

#include "model/job.hpp"

namespace loadguard {

// For what the action plans, about the target's row_load_id and the history's ended_by_load_id.
void with_change_estimates(const Target& target, const Counts& counts, Action action);

}  // namespace loadguard
