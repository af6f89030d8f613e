// Choosing the next of the files that source_path names.
#pragma once

#include "load/file_source.hpp"

namespace loadguard {

// Throws unless the current role may read the server's files, and the pattern could name some.
void check_source_path(const std::string& pattern);

// The first by name that has not been loaded, if any. It warns of those that it passes over.
std::optional<InputFile> next_watched_file(const Target& target, bool is_full, std::vector<Error>& warnings);

}  // namespace loadguard
