// Proposing a change that was worked out beforehand, against the rows as they are now.
#pragma once

#include "store/proposal.hpp"

namespace loadguard {

std::unique_ptr<Proposal> propose_prepared(const Job& job, TableReader& table);

}  // namespace loadguard
