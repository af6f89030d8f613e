// Having the next load read again what an earlier one read.
#pragma once

#include "catalog/state.hpp"
#include "catalog/target.hpp"

namespace loadguard {

// Takes the bookmark and watermark back to where they were before a load, unless they are earlier already.
// If the log lacks that load, they go back to the beginning.
void rewind_to_before(const Target& target, int64 load_id, TargetState& state);

}  // namespace loadguard
