// The triggers that keep a PSA insert-only, and a protected target for loads only.
#pragma once

#include "catalog/target.hpp"

namespace loadguard {

// Makes the triggers on the target and its partitions agree with its options.
void place_guards(const Target& target);
void remove_guards(Oid table);

// Lets the action past the guards of one table.
void writing_to(Oid table, Action action);
// For a trigger on a table or partition: whether that very write fired it, and not one of another trigger's.
bool is_fired_by_load(Oid table);

}  // namespace loadguard
