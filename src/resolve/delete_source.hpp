// A relation of keys to delete.
#pragma once

#include "resolve/candidates.hpp"
#include "store/proposal.hpp"

namespace loadguard {

// Adds a candidate and a tombstone for each key of the job's delete source.
void read_delete_source(const Job& job, const Key& key, Proposal& proposal, Candidates& candidates,
                        pg::RowStore& tombstones);

// Adds a sign for each tombstone whose key the source still has, among the rows that a watermark or bookmark
// kept from the load. Call after the source has been read.
void look_up_in_source(const Job& job, const Key& key, const Feed& feed, const pg::RowStore& tombstones,
                       Candidates& candidates);

}  // namespace loadguard
