// Knowing that rows have left a target without history: by TRUNCATE, with a partition, or in a crash.
//
// No trigger can be put on every target, as Citus would refuse to distribute it. But each of these takes a
// file from the table, so loads remember its files. A file also goes when the table is rewritten or restored,
// and so its going only prompts a count: rows are lost if fewer of those from before the last load are there
// than that load left.
#pragma once

#include "catalog/target.hpp"

namespace loadguard {

// For a target whose rows have just been counted into its state.
void remember_files(const Target& target);
void forget_files(int64 target_id);

// Call at the start of every load, before its state is read and before it is marked in intact_targets. If the
// files have changed, records any loss and corrects the state's row count. Otherwise it runs no query.
struct FileNews {
    // Whether a new file, such as that of an attached partition, has rows.
    bool has_new_rows = false;
    // Until dismiss_loss(). Rows that left with a partition do not count, as those were meant to go.
    bool is_loss_unreported = false;
};
FileNews note_lost_rows(const Target& target);
void dismiss_loss(int64 target_id);

// Tables have been dropped or detached. Any that was a target's partition dates the loss, if there is one.
void note_departed_tables(const std::vector<Oid>& tables);

// These write nothing. A load is given by when it ended.
bool has_lost_rows_since_load(const Target& target, TimestampTz ended_at, Snapshot snapshot = nullptr);
bool has_lost_rows_since_instant(const Target& target, TimestampTz instant, Snapshot snapshot);

// For a message about such a loss.
constexpr const char* kLostRowsDetail =
    "TRUNCATE, dropping or detaching a partition, and a crash that empties an unlogged table leave no "
    "history.";

}  // namespace loadguard
