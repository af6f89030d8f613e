// The first look at an incoming row, which keyed and PSA loads share.
#pragma once

#include "resolve/event_sorter.hpp"
#include "source/feed.hpp"
#include "store/rejects.hpp"

namespace loadguard {

// The event that a row of the source is. It notes in the tally if a flaw leaves it unknown which row, or
// which part of the table, was meant.
Event event_of(const Job& job, const Feed& feed, const Reading& reading, Tally& tally);
// For a row that says nothing.
void skip(Feed& feed, pg::Row row, Tally& tally);

Violation differing_versions(const Job& job, const Event& event);

bool withholds_deletes(const Job& job, const Tally& tally);
Error deletes_withheld(const Job& job);

// Rejects the event if it is NULL in one of the columns, which are those that it is sorted and found by.
bool reject_if_unidentified(const Job& job, const Positions& columns, const Event& event, Rejects& rejects);

// The same event, with its row copied into one as wide as the feed.
Event widened(const Event& reject, const TableDesc& desc, pg::Row feed_row);

}  // namespace loadguard
