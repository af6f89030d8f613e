// Knowing that a table has been written other than by a load, which leaves no history for a derived table to
// read.
//
// Triggers add a row to loadguard.direct_writes for each transaction that does so. Nobody updates a shared
// row, so no writer waits for another. A snapshot that counts as many such writes as an earlier one has seen
// no new one.
#pragma once

#include "catalog/target.hpp"

namespace loadguard {

// Puts the triggers on the table and its partitions, where they are missing or have been disabled. That keeps
// writers out until the transaction ends. Unless told to wait for those at work, it gives up if there are
// any.
void watch(const Target& target, bool waits);
// After a partition has been added.
void extend_watch(const Target& target);
void remove_watch(Oid table);
// From the tables that no derived table reads any more, unless they are in use.
void remove_idle_watches();

// Changes when the triggers or the partitions do. Nothing if the snapshot could miss a write that they did
// not see.
std::optional<std::string> state_of_watch(const Target& target, Snapshot snapshot);

// Whether the caller runs within a statement that writes the table, as a trigger does, or within any load's
// write. The counts of loads and of direct writes then do not match the rows. Call with the table closed.
bool is_within_write(Oid table);

int64 count_direct_writes(int64 target_id, Snapshot snapshot);
// Keeps the table small, and the counts as they are.
void sum_up_direct_writes();

void note_erasure(const Target& target);
// Runs a load's own write. A foreign key's action is a statement even where it finds no row, so those that
// the write sets off count only if they have written some.
void noting_side_effects(Action write);

}  // namespace loadguard
