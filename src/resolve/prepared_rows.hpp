// Proposing a change that was worked out beforehand, against the rows as they are now.
#pragma once

#include "store/proposal.hpp"

namespace loadguard {

void propose_prepared(const Job& job, TableReader& table, Proposal& proposal);

}  // namespace loadguard
