// Keeping what the log knows of a target's columns true through DDL.
#pragma once

#include "pg/query.hpp"

namespace loadguard {

void note_added_column(int64 target_id, const std::string& name);
void note_renamed_column(int64 target_id, const std::string& before, const std::string& after);

void note_changed_key(int64 target_id);
bool has_key_changed_since(int64 target_id, TimestampTz instant);

// The history and the held rows are NULL in these, whatever the target was given.
Strings columns_added_since(int64 target_id, TimestampTz instant);
// All of them, as the name and when it was added.
void read_added_columns(int64 target_id, pg::RowStore& columns);

}  // namespace loadguard
