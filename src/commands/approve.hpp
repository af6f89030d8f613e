// loadguard.approve(): a load whose rows are those that an aborted load or a dry run held.
#pragma once

#include "commands/past_load.hpp"

namespace loadguard {

// Passes on the request that applies the change of a held load.
void with_approval(const PastLoad& load, Callback<void(Request)> use);

}  // namespace loadguard
