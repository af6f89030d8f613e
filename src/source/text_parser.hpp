// Reading text as people write it, by a target's options. docs/text.md has the rules.
// Everything here runs inside a gate, under pg::with_fixed_formats().
#pragma once

#include "source/epoch.hpp"

namespace loadguard {

enum class DateOrderOption : uint8 { Unset, DMY, MDY, YMD };

// The mark is '.', ',' or '\0' for unset. The type is an integer, float, numeric or money type.
Parsed parse_number(std::string_view text, char decimal_mark, Oid type, int32 typmod);

// Likewise, with one of the symbols or in parentheses. Nothing if the text has neither.
std::optional<Parsed> parse_amount(std::string_view text, const Strings& symbols, char decimal_mark, Oid type,
                                   int32 typmod);
// Throws if one could be mistaken for a part of a number. Needs no gate.
void check_currency_symbols(const Strings& symbols);

// The type is date, timestamp or timestamptz.
Parsed parse_datetime(std::string_view text, DateOrderOption order, Oid type, int32 typmod);

// Whether a date or timestamp ends in a zone or an offset.
bool names_time_zone(std::string_view text);

// The type is time or timetz.
Parsed parse_time(std::string_view text, Oid type, int32 typmod);

// The length of the space, no-break space or byte-order mark that the text starts or ends with, or 0.
size_t leading_space(std::string_view text);
size_t trailing_space(std::string_view text);

inline std::string_view trim(std::string_view text) {
    const auto is_visible_ascii = [](char c) { return c > ' ' && !IS_HIGHBIT_SET(c); };
    if (!text.empty() && is_visible_ascii(text.front()) && is_visible_ascii(text.back())) return text;
    while (const size_t length = leading_space(text)) text.remove_prefix(length);
    while (const size_t length = trailing_space(text)) text.remove_suffix(length);
    return text;
}

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Ignoring ASCII case.
inline bool same_word(std::string_view a, std::string_view b) {
    return a.size() == b.size() && (a == b || pg_strncasecmp(a.data(), b.data(), a.size()) == 0);
}

template <size_t N>
bool is_one_of(std::string_view text, const std::string_view (&words)[N]) {
    return any_of(words, [&](std::string_view word) { return same_word(word, text); });
}

bool means_true(std::string_view text);
bool is_text_type(Oid type);

// Who wrote a text. The server's own output is not trimmed, is never NULL, and follows no decimal_mark.
enum class Spelling : uint8 { People, Server };

struct ParserRules {
    Spelling spelling;
    EpochUnit epoch_unit;
    bool must_be_exact;
};

// Parses text into a type that is neither text nor a domain. A bad value is refused, or raises an error.
class TextParser {
public:
    TextParser(Oid type, int32 typmod, const TextOptions& options, ParserRules rules);

    Parsed parse(std::string_view text);

private:
    enum class Kind : uint8 { Number, Datetime, Boolean, Time, Interval, HoldsDatetimes, Other };

    static Kind kind_of(Oid type);
    Datum input(std::string_view text);
    std::optional<Parsed> parse_if_amount(std::string_view text) const;
    Parsed parse_output(std::string_view text);
    Parsed parse_datetime_or_count(std::string_view text);
    Parsed parse_interval(std::string_view text);
    Parsed parse_holding_datetimes(std::string_view text);

    Kind kind_;
    ParserRules rules_;
    bool refuses_nanoseconds_;
    Oid type_;
    int32 typmod_;
    char decimal_mark_;
    DateOrderOption date_order_;
    const TextOptions* options_;
    bool takes_amounts_;
    FmgrInfo* input_function_;
    Oid input_parameter_ = InvalidOid;
};

}  // namespace loadguard
