// For suggest_table: the narrowest type that takes every value of each column of a file, by the text rules.
#pragma once

#include "files/file_reader.hpp"
#include "source/text_parser.hpp"

namespace loadguard {

struct SuggestedColumn {
    Oid type = TEXTOID;
    bool has_blanks = false;
    size_t longest = 0;
};

struct SuggestedTypes {
    std::vector<SuggestedColumn> columns;
    // Only date_order and decimal_mark, and only if a column needs them.
    TextOptions options;
    int64 malformed_records = 0;
    int64 first_malformed_line = 0;
};

// Call under pg::with_fixed_formats().
SuggestedTypes suggest_types(FileReader& file);

}  // namespace loadguard
