// loadguard.approve(): a load whose rows are those that an aborted load or a dry run held.
#pragma once

#include "commands/past_load.hpp"

namespace loadguard {

// Whose privileges to load a table are checked.
enum class Admission : uint8 { OfCaller, None };

// Applies the change of a held load under that load's own id, and calls `inspect` in place of the checks:
// again, if the attempt is repeated. The caller must roll it back.
void inspect_approval(const PastLoad& load, Admission admission,
                      Callback<void(const Job&, const Counts&)> inspect);

}  // namespace loadguard
