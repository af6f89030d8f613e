// Lines as records of fields. A quote is special only at the start of a field.
#pragma once

#include "files/line_reader.hpp"

namespace loadguard {

// A spreadsheet's widest row, all of whose empty cells it may write.
constexpr size_t kMaxFields = 16384;

inline Error too_many_fields() {
    return {ERRCODE_PROGRAM_LIMIT_EXCEEDED,
            format("the record has more than the limit of {} fields", kMaxFields)};
}

struct CsvDialect {
    char delimiter = ',';
    // Whether spaces and tabs around a field are dropped.
    bool is_padded = false;
    bool keep_empty_strings = false;
};

inline bool is_blank_text(std::string_view text) {
    return all_of(text, [](char c) { return c == ' ' || c == '\t'; });
}

class CsvSplitter {
public:
    enum class Fault : uint8 { None, TextAfterQuote, UnclosedQuote, TooManyFields };

    CsvSplitter(LineReader& lines, CsvDialect dialect) : lines_(lines), dialect_(dialect) {}

    // Moves to the next record that has more than spaces and separators. Returns false at the end.
    bool next();

    // They last until the next record. A null data() is NULL.
    const std::vector<std::string_view>& fields() const { return fields_; }
    Fault fault() const { return fault_; }
    // Where the record's last quote opened, if it has several lines or that quote is unclosed.
    int64 quote_line() const { return quote_line_; }
    // Whether any field so far has had spaces dropped.
    bool met_padding() const { return met_padding_; }

private:
    void read_to_closing_quote();
    bool split(std::string_view text, bool starts_in_quotes);
    const char* take_plain(const char* at, const char* end);
    const char* take_quoted(const char* at, const char* end);
    const char* find_delimiter(const char* at, const char* end) const;
    bool is_padding(char c) const { return (c == ' ' || c == '\t') && c != dialect_.delimiter; }
    const char* skip_padding(const char* at, const char* end);
    std::string_view without_doubled_quotes(std::string_view text);

    LineReader& lines_;
    CsvDialect dialect_;
    std::vector<std::string_view> fields_;
    std::string unescaped_;
    Fault fault_ = Fault::None;
    int64 quote_line_ = 0;
    bool met_padding_ = false;
};

}  // namespace loadguard
