// What erasing a bad batch means beyond its rows: reading the source again, and what that cannot repair.
#pragma once

#include "catalog/progress.hpp"
#include "commands/match.hpp"

namespace loadguard {

// If the match is a batch, the loads that wrote any of it, oldest first. A person's rows must not be read
// again.
std::vector<int64> loads_of_batch(const Target& target, const TableDesc& desc, const Match& match);
// If the log lacks that load, to the beginning.
void rewind_to_before(const Target& target, int64 load_id, Progress& progress);
// For a batch of at least one load, once it is erased.
void warn_of_erased_batch(const Target& target, const std::vector<int64>& batch, int64 target_rows_erased);

}  // namespace loadguard
