// The data records of a CSV, each judged against its layout.
#pragma once

#include <bitset>

#include "files/csv_layout.hpp"

namespace loadguard {

class CsvRecords {
public:
    // The lines must be at the start of the file.
    CsvRecords(LineReader& lines, const CsvLayout& layout, const std::string& file_name);

    // Moves to the next record that is no repeat of the header, alone or with the lines above it. Returns
    // false at the end.
    bool next();

    // One for each column, unless there is a problem.
    const std::string_view* fields();
    // Why the record is malformed, or nullptr.
    const char* problem() const { return problem_.empty() ? nullptr : problem_.c_str(); }
    // The first place so far where what was read may not be what the writer meant.
    const std::optional<Error>& doubt() const { return doubt_; }

private:
    void require_readable() const;
    bool is_blank_line(std::string_view line) const;
    bool skip_repeated_top();
    bool may_be_header() const;
    bool is_header();
    bool looks_like_title() const;
    void note_repeated_header();
    void find_problem();
    bool lines_look_like_records() const;
    void note_doubt(const char* message, const char* hint);

    LineReader& lines_;
    const CsvLayout& layout_;
    const std::string& file_name_;
    CsvSplitter splitter_;
    Strings columns_;
    // The header's names, however they are spelt.
    Strings header_;
    // The lines above the data, but for blank ones.
    Strings top_;
    // Of the last line above the header, or 0 if there is none.
    size_t title_width_ = 0;
    // Whether the last record could have been a title.
    bool follows_title_ = false;
    // The positions of the fields that are columns, and of those that are not.
    std::vector<int> named_, unnamed_;
    // By first and last byte. It spares most records the comparison with the header.
    std::bitset<1 << 16> ends_of_names_;
    std::vector<std::string_view> named_fields_;
    std::string problem_;
    std::optional<Error> doubt_;
};

}  // namespace loadguard
