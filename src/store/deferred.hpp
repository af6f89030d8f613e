// Deferred constraints. One that failed at COMMIT would take the load's log row with it.
#pragma once

#include "model/job.hpp"

namespace loadguard {

// Runs the action, which writes the target, and then checks the deferred constraints that it left pending.
// They stay pending, and the caller's constraint modes stay as they were.
void checking_deferred(const Job& job, Action write);

}  // namespace loadguard
