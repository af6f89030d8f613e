// Which files have been loaded: loadguard.files.
#pragma once

#include "catalog/load_log.hpp"
#include "catalog/target.hpp"

namespace loadguard {

// For an entry that has ended.
void write_file_log(const LogEntry& entry);

// The file that the entry read or approves, if any.
std::optional<LoggedFile> file_of_entry(const LogEntry& entry);
// The file of a load that was aborted, if any. One from a watched folder counts only if asked for.
std::optional<LoggedFile> aborted_file(int64 load_id, bool or_watched);
// Nothing if the load read no file.
std::optional<LoggedFile> file_of_load(int64 load_id);
// Those that loads of the target have applied, oldest first.
void for_each_loaded_file(int64 target_id, Callback<void(int64 load_id, const LoggedFile&)> visit);
void restamp_file(int64 load_id, const std::string& stamp);
bool has_read_json_lines(int64 target_id);
// By its options, or from a file of JSON Lines.
inline bool may_have_read_partial_events(const Target& target) {
    return target.has_partial_events() || has_read_json_lines(target.id);
}

// Whether a delta that is not consumed, and is this file if any, may bring the events of open rejects again.
// Without order_by, another file's equal row is a new event.
bool may_be_rerun(const Target& target, const std::optional<LoggedFile>& file);

}  // namespace loadguard
