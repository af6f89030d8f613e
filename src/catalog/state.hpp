// What a target's last successful load left for the next one: loadguard.target_state.
#pragma once

#include "catalog/progress.hpp"
#include "pg/query.hpp"

namespace loadguard {

struct TargetState {
    std::optional<int64> load_id;
    std::optional<TimestampTz> stamped_at;
    // The row count, and the size of the table when it held.
    int64 target_rows = 0, target_blocks = 0;
    Strings supplied_columns;
    // How many have succeeded.
    int64 loads = 0;
    // For a PSA: the ids of the columns that some event has named.
    Strings named_columns;
    Progress progress;
};

// The latest state, or that after the last load that a snapshot sees.
TargetState read_state(int64 target_id, Snapshot snapshot = nullptr);
void write_state(int64 target_id, const TargetState& state);
void forget_state(int64 target_id);

// Takes the state's progress back to the beginning if a crash may have emptied a table, which it does to an
// unlogged one. Returns whether it did.
bool restart_if_emptied(int64 target_id, const std::vector<Oid>& tables, TargetState& state);

// Versions that ended up to this instant may be gone from the history.
std::optional<TimestampTz> history_purged_until(int64 target_id);
// For a new, empty history of a table that may have been loaded before, under this registration or another.
void note_new_history(int64 target_id, const std::string& table_name, bool has_rows);

}  // namespace loadguard
