// Keeping the copies of a reference table's artefacts identical.
#pragma once

#include "model/job.hpp"

namespace loadguard {

// A load numbers the events that it stores in the order in which it meets them. Those that come from stored
// rows, such as absent keys and retried rejects, are met in storage order, which differs from copy to copy.
// This numbers them again by their values.
void number_events_alike(const Job& job);

}  // namespace loadguard
