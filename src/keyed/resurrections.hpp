// A change feed may deliver a key's old version after its delete.
#pragma once

#include "keyed/proposal.hpp"

namespace loadguard {

// Strikes out, as unchanged, each insert that is older than a flagged delete of its key in the history.
void drop_resurrections(const Job& job, const Key& key, Proposal& proposal);

}  // namespace loadguard
