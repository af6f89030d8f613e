// Keeping what the log knows of a target's columns true through DDL.
#pragma once

#include "pg/query.hpp"

namespace loadguard {

void note_added_column(int64 target_id, const std::string& name);
void note_renamed_column(int64 target_id, const std::string& before, const std::string& after);

void note_changed_key(int64 target_id);
bool has_key_changed_since(int64 target_id, TimestampTz instant);

// A column that a target gained. Earlier versions and held rows are NULL in it, whatever the target was
// given.
struct AddedColumn {
    std::string name;
    TimestampTz added_at = 0;
};

std::vector<AddedColumn> added_columns(int64 target_id);
// The same, as rows of the name and the time.
void read_added_columns(int64 target_id, pg::RowStore& columns);

}  // namespace loadguard
