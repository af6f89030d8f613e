// Old versions that only the history shows to be old: from a change feed after their delete, or from a retry.
#pragma once

#include "store/proposal.hpp"

namespace loadguard {

// Strikes out, as unchanged, each insert that is older than a flagged delete of its key in the history.
void drop_resurrections(const Job& job, const Key& key, Proposal& proposal);

// Strikes out, as unchanged, each retry whose key a load has changed or deleted since the row was rejected.
void drop_overtaken_retries(const Job& job, const Key& key, Proposal& proposal);

}  // namespace loadguard
