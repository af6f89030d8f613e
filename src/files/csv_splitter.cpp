#include "files/csv_splitter.hpp"

namespace loadguard {
namespace {

// Returns the end if there is none.
inline const char* find_byte(const char* at, const char* end, char byte) {
    const void* found = at < end ? memchr(at, byte, end - at) : nullptr;
    return found != nullptr ? static_cast<const char*>(found) : end;
}

}  // namespace

bool CsvSplitter::next() {
    while (lines_.next_line()) {
        if (!split(lines_.record(), false)) read_to_closing_quote();
        if (fault_ != Fault::None || !all_of(fields_, is_blank_text)) return true;
    }
    return false;
}

// Each further line is split by itself to see whether the record ends there, and then the whole is split
// once.
void CsvSplitter::read_to_closing_quote() {
    quote_line_ = lines_.first_line();
    for (;;) {
        const size_t line_start = lines_.record().size() + 1;
        if (!lines_.add_line()) {
            fields_.clear();
            fault_ = Fault::UnclosedQuote;
            return;
        }
        if (split(lines_.record().substr(line_start), true)) break;
        if (!fields_.empty()) quote_line_ = lines_.last_line();
    }
    split(lines_.record(), false);
}

// Returns false if the text ends inside quotes.
bool CsvSplitter::split(std::string_view text, bool starts_in_quotes) {
    fields_.clear();
    unescaped_.clear();
    fault_ = Fault::None;
    const char* end = text.data() + text.size();
    for (const char* at = text.data();; at++) {
        if (std::exchange(starts_in_quotes, false)) {
            at = take_quoted(at, end);
        } else {
            at = skip_padding(at, end);
            at = at < end && *at == '"' ? take_quoted(at + 1, end) : take_plain(at, end);
        }
        if (at == nullptr || at == end) return at == end;
        if (fields_.size() == kMaxFields) {
            fault_ = Fault::TooManyFields;
            return true;
        }
    }
}

// Returns where the field ends.
inline const char* CsvSplitter::take_plain(const char* at, const char* end) {
    const char* field_end = find_delimiter(at, end);
    const char* value_end = field_end;
    for (; dialect_.is_padded && value_end > at && is_padding(value_end[-1]); value_end--)
        met_padding_ = true;
    fields_.emplace_back(value_end > at ? at : nullptr, value_end - at);
    return field_end;
}

// Starts after the opening quote. Returns where the field ends, or nullptr if no quote closes it.
inline const char* CsvSplitter::take_quoted(const char* at, const char* end) {
    const char* first_quote = find_byte(at, end, '"');
    const char* quote = first_quote;
    while (end - quote > 1 && quote[1] == '"') quote = find_byte(quote + 2, end, '"');
    if (quote == end) return nullptr;

    std::string_view value(at, quote - at);
    if (quote != first_quote) value = without_doubled_quotes(value);
    fields_.emplace_back(value.empty() && !dialect_.keep_empty_strings ? nullptr : value.data(),
                         value.size());

    const char* after = skip_padding(quote + 1, end);
    if (after == end || *after == dialect_.delimiter) return after;
    fault_ = Fault::TextAfterQuote;
    return find_delimiter(after, end);
}

inline const char* CsvSplitter::find_delimiter(const char* at, const char* end) const {
    return find_byte(at, end, dialect_.delimiter);
}

inline const char* CsvSplitter::skip_padding(const char* at, const char* end) {
    for (; dialect_.is_padded && at < end && is_padding(*at); at++) met_padding_ = true;
    return at;
}

std::string_view CsvSplitter::without_doubled_quotes(std::string_view text) {
    // Room for the whole record, so that its earlier fields never move.
    if (unescaped_.capacity() < lines_.record().size()) unescaped_.reserve(lines_.record().size());
    const size_t start = unescaped_.size();
    for (size_t quote = text.find('"'); quote != std::string_view::npos; quote = text.find('"')) {
        unescaped_.append(text.substr(0, quote + 1));
        text.remove_prefix(quote + 2);
    }
    unescaped_.append(text);
    return std::string_view(unescaped_).substr(start);
}

}  // namespace loadguard
