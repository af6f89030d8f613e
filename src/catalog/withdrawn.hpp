// An aborted load or a dry run that needed new columns. Those are taken back, and its held rows with them, so
// approve repeats the load instead: loadguard.withdrawn_loads.
#pragma once

#include "files/file_bytes.hpp"
#include "pg/query.hpp"

namespace loadguard {

struct WithdrawnLoad {
    // The arguments that it was given; relations by name.
    std::optional<std::string> source, delete_source, mode;
    std::optional<TimestampTz> effective_at;
    // Of what it read.
    std::string digest;
    bool force = false;
    // Those that it would have left. Nothing for a load of 0.1.0.
    std::optional<TimestampTz> bookmark_at = std::nullopt;
    std::optional<std::string> watermark = std::nullopt;
};

void write_withdrawn(int64 target_id, int64 load_id, const WithdrawnLoad& load);
// Nothing once another load has applied.
std::optional<WithdrawnLoad> read_withdrawn(int64 load_id);
// Whether the target's options would still give the load the same change.
bool has_same_options(int64 target_id, int64 load_id);
// The file may be gone by the time of the approve.
void write_withdrawn_file(int64 load_id, FileBytes& file);
std::unique_ptr<FileBytes> read_withdrawn_file(int64 load_id);
// With their loads, which can then no longer be approved.
void forget_withdrawn_files(int64 target_id);
// Returns the loads that it has forgotten.
std::vector<int64> forget_withdrawn(int64 target_id, std::optional<int64> except);

}  // namespace loadguard
