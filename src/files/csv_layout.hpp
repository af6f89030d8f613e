// How a CSV is laid out: its delimiter, its header, and the fields that each record must have.
#pragma once

#include "files/csv_sample.hpp"
#include "files/file_reader.hpp"

namespace loadguard {

struct CsvLayout {
    CsvDialect dialect;
    // One for each field of a record. A field with an empty name is no column, and must be empty.
    Strings names;
    // The names that the header itself has, by which a repeat of it is known.
    Strings header;
    // The header's, and those above it.
    int64 lines_above_data = 0;

    Strings columns() const;
};

// Throws if there is no header, or no telling how to read it.
CsvLayout find_layout(const CsvSample& sample, const std::string& file_name, const FileOptions& options,
                      const HeaderTest& header);

// The character that the option stands for, or '\0' if it is not set. Throws if it is not valid.
char delimiter_of(const FileOptions& options);

}  // namespace loadguard
