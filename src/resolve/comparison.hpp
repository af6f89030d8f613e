// Finding the genuine changes of a keyed load.
#pragma once

#include "store/proposal.hpp"

namespace loadguard {

std::unique_ptr<Proposal> compare(const Job& job, TableReader& table);

// The scope of the source rows that are accepted so far.
Scope accepted_scope(const Job& job, Proposal& proposal);

}  // namespace loadguard
