// Knowing how many rows a target has without scanning a large one.
#pragma once

#include "catalog/state.hpp"
#include "pg/fast_paths.hpp"
#include "table/table_reader.hpp"

namespace loadguard {

// The count that the last load left, unless the table is small or somebody else has plainly filled or emptied
// it.
inline int64 known_row_count(TableReader& table, const TargetState& previous) {
    const int64 blocks = table.known_blocks(previous.target_blocks);
    const bool has_drifted = std::abs(blocks - previous.target_blocks) > previous.target_blocks / 2;
    return blocks <= kBlocksOfSmallTable || has_drifted ? table.count() : previous.target_rows;
}

// A large batch is compared by scanning the target; a small one by probing its index for each key.
inline int64 most_rows_to_probe(int64 target_rows) {
    if (pg::takes_fast_path(false)) return 0;
    return pg::takes_fast_path(true) ? std::max<int64>(4096, target_rows / 10) : PG_INT64_MAX;
}

}  // namespace loadguard
