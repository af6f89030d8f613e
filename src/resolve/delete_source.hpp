// A relation of keys to delete.
#pragma once

#include "resolve/event_sorter.hpp"
#include "store/proposal.hpp"

namespace loadguard {

// Adds an event for each key of the job's delete source, and adds the key to absent_keys.
void read_delete_source(const Job& job, const Key& key, Proposal& proposal, EventSorter& events,
                        pg::RowStore& absent_keys);

// Adds a sign for each of those keys that the source still has, among the rows that a watermark or bookmark
// kept from the load. Call after the source has been read.
void look_up_in_source(const Job& job, const Key& key, const Feed& feed, const pg::RowStore& absent_keys,
                       EventSorter& events);

// The job, but with a feed that gives every row of this source.
Job reading_all_of(const TableDesc& source, Job job);

}  // namespace loadguard
