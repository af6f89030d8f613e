// The top of a CSV, kept in memory so that it can be split in several ways.
#pragma once

#include "files/csv_splitter.hpp"

namespace loadguard {

// The header is one of this many lines, and as many records below it show whether it fits.
constexpr int kHeaderLines = 100;

struct SampleRecord {
    // Without outer spaces.
    Strings fields;
    int64 first_line, last_line;
    bool is_well_formed;
    bool met_padding;

    // How many fields there are up to the last with a value.
    int used_width() const;
};

class CsvSample {
public:
    explicit CsvSample(LineReader& lines);

    std::string_view text() const { return text_; }
    int64 line_count() const { return count_of(line_starts_); }

    // Up to that many records, from a line on.
    std::vector<SampleRecord> records(int64 from_line, CsvDialect dialect, int count = kHeaderLines) const;

private:
    std::string text_;
    std::vector<size_t> line_starts_;
};

std::string_view without_outer_spaces(std::string_view text);

}  // namespace loadguard
