// What load_file, run_file and COPY have in common.
#pragma once

#include "load/file_source.hpp"

namespace loadguard {

// Throws for a number of rows that no file can have.
InputFile input_file(std::unique_ptr<FileBytes> bytes, std::optional<std::string> name,
                     std::optional<int64> expected_rows);

}  // namespace loadguard
