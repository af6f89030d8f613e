// A relation of keys to delete.
#pragma once

#include "change/candidates.hpp"
#include "keyed/proposal.hpp"

namespace loadguard {

// Adds a candidate for each key of the job's delete source, and a sign for each that the source still has
// among the rows that a watermark or bookmark kept from the load. Call after the source has been read.
void read_delete_source(const Job& job, const Key& key, Proposal& proposal, Candidates& candidates);

}  // namespace loadguard
