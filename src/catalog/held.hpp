// What an aborted load or a dry run leaves for approve, beside its rows: loadguard.held_changes.
#pragma once

#include "catalog/state.hpp"

namespace loadguard {

struct HeldChange {
    int64 load_id = 0;
    TimestampTz instant = 0;
    bool replays_past = false;
    Strings key;
    // The held rows have values in the other columns too, which are not the load's.
    Strings written_columns;

    int64 reject_rows = 0;
    // Of the source, if the load would have consumed it.
    std::optional<std::string> source_digest;
    // What the load would have left.
    Strings supplied_columns, named_columns;
    // Pairs of a message and a hint.
    Strings warnings;
    Progress progress;
};

void write_held(int64 target_id, const HeldChange& held);
// Nothing once another load has applied, or a later one has been held in its place.
std::optional<HeldChange> read_held(int64 load_id, Snapshot snapshot = nullptr);
std::vector<int64> held_loads(int64 target_id);
// Returns the loads that it has forgotten, withdrawn ones too.
std::vector<int64> forget_held(int64 target_id, std::optional<int64> except = std::nullopt);

// The rows that a held load read from its source: the checksum of each, and whether it is a record of no
// table.
pg::Fields source_row_fields();
void write_source_rows(int64 load_id, pg::RowStore& rows);
// Returns false if they were not kept.
bool read_source_rows(int64 load_id, pg::RowStore& rows);

// The rejects that a held load would have closed, each as a uuid, and their RejectMarks.
void add_closures(int64 load_id, const pg::RowStore& rejects);
void read_closures(int64 load_id, pg::RowStore& rejects);

}  // namespace loadguard
