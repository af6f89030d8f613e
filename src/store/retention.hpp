// Deleting what has expired from a target's artefacts. The caller holds the target's turn.
#pragma once

#include "catalog/target.hpp"

namespace loadguard {

// Each returns the number of rows that it deleted. With the history go the tombstones that only an undo or a
// retry of that age could need.
int64 purge_history(const Target& target, TimestampTz cutoff);
int64 purge_rejects(const Target& target, TimestampTz cutoff);
void purge_remembered_deletes(const Target& target, TimestampTz cutoff);

}  // namespace loadguard
