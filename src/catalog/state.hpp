// What a target's last successful load left for the next one: loadguard.target_state.
#pragma once

#include "pg/query.hpp"

namespace loadguard {

struct TargetState {
    std::optional<int64> load_id;
    std::optional<TimestampTz> stamped_at;
    TimestampTz bookmark_at = DT_NOBEGIN;
    std::optional<std::string> watermark;
    // For a PSA: how far in time its loads have read, by which a record is known to be late.
    std::optional<std::string> newest_record;
    // The row count, and the size of the table when it held.
    int64 target_rows = 0, target_blocks = 0;
    Strings supplied_columns;
    // The ids of the loads that have been taken back, and of their undos. What they wrote is no news of a
    // key.
    Strings undone_loads;
    // For a PSA: the earliest timestamp in its newest snapshot. A snapshot wholly before that is an old one.
    TimestampTz snapshot_start = DT_NOBEGIN;
};

// The latest state, or the one that a snapshot sees.
TargetState read_state(int64 target_id, Snapshot snapshot = nullptr);
void write_state(int64 target_id, const TargetState& state);
void forget_state(int64 target_id);

// Versions that ended up to this instant may be gone from the history.
std::optional<TimestampTz> history_purged_until(int64 target_id);
// For a new, empty history of a table that may have been loaded before, under this registration or another.
void note_new_history(int64 target_id, const std::string& table_name, bool has_rows);

// An instant before the start of every transaction of this database that a snapshot taken next will not see,
// or nothing if some start is unknown. That snapshot sees every row stamped up to then.
std::optional<TimestampTz> bookmark_horizon();

}  // namespace loadguard
