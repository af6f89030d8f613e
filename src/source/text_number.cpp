// Numbers written with a decimal mark and thousands marks.
#include "pg/numeric.hpp"
#include "source/text_parser.hpp"

extern "C" {
#include "utils/float.h"
}

namespace loadguard {
namespace {

constexpr int kExactDigits = 18;  // as many as always fit an int64
constexpr uint64 kPowersOfTen[] = {1,
                                   10,
                                   100,
                                   1000,
                                   10000,
                                   100000,
                                   1000000,
                                   10000000,
                                   100000000,
                                   1000000000,
                                   10000000000,
                                   100000000000,
                                   1000000000000,
                                   10000000000000,
                                   100000000000000,
                                   1000000000000000,
                                   10000000000000000,
                                   100000000000000000,
                                   1000000000000000000};

constexpr const char* kNotANumber = "is not a number";
constexpr const char* kNotWhole = "is not a whole number";
constexpr const char* kOutOfRange = "is out of range for the column's type";

// The number magnitude / 10^scale, if it has no more than kExactDigits digits and no exponent.
struct Decimal {
    bool negative = false;
    uint64 magnitude = 0;
    int digits = 0;
    int scale = 0;
    std::string_view mantissa, exponent;
    char mark = '.';

    bool is_exact() const { return digits <= kExactDigits && exponent.empty(); }
};

class NumberScanner {
public:
    NumberScanner(std::string_view text, char decimal_mark) : rest_(text), option_(decimal_mark) {
        number_.mark = decimal_mark == ',' ? ',' : '.';
    }

    // The problem, or nullptr.
    const char* scan() {
        number_.negative = skip("-") || skip("\u2212");
        if (!number_.negative) skip("+");
        const std::string_view start = rest_;
        const int leading_digits = read_digits();
        if (!rest_.empty() && rest_[0] != number_.mark) read_groups(leading_digits, start);
        if (skip({&number_.mark, 1})) number_.scale = read_digits();
        number_.mantissa = start.substr(0, start.size() - rest_.size());
        // Nobody groups a mantissa, so that mark was meant as a decimal one.
        if (number_.digits == leading_digits + number_.scale) read_exponent();
        return rest_.empty() && number_.digits > 0 ? nullptr : problem();
    }

    const Decimal& number() const { return number_; }

private:
    bool skip(std::string_view prefix) {
        if (rest_.empty() || rest_[0] != prefix[0] || rest_.substr(0, prefix.size()) != prefix) return false;
        rest_.remove_prefix(prefix.size());
        return true;
    }

    int read_digits() {
        size_t count = 0;
        uint64 magnitude = number_.magnitude;
        for (; count < rest_.size() && is_digit(rest_[count]); count++)
            magnitude = magnitude * 10 + (rest_[count] - '0');
        rest_.remove_prefix(count);
        number_.magnitude = magnitude;
        number_.digits += static_cast<int>(count);
        return static_cast<int>(count);
    }

    // Groups of exactly three digits, all behind the same mark. Stops at anything else.
    void read_groups(int leading_digits, std::string_view start) {
        const bool other_mark = option_ != '\0' && rest_[0] == (option_ == '.' ? ',' : '.');
        const std::string_view separator = rest_.substr(0, other_mark         ? 1
                                                           : rest_[0] == '\t' ? 0
                                                                              : leading_space(rest_));
        if (separator.empty() || leading_digits < 1 || leading_digits > 3 || start[0] == '0') return;
        for (std::string_view before = rest_; skip(separator); before = rest_) {
            if (read_digits() == 3) continue;
            rest_ = before;
            return;
        }
    }

    void read_exponent() {
        if (rest_.size() < 2 || (rest_[0] != 'e' && rest_[0] != 'E')) return;
        const std::string_view digits = rest_.substr(rest_[1] == '+' || rest_[1] == '-' ? 2 : 1);
        if (!digits.empty() && all_of(digits, is_digit)) number_.exponent = std::exchange(rest_, {});
    }

    const char* problem() const {
        if (rest_.empty() || (rest_[0] != '.' && rest_[0] != ',')) return kNotANumber;
        if (option_ == '\0')
            return "has a mark that could be decimal or group thousands: set decimal_mark to '.' or ','";
        return "does not fit decimal_mark, with thousands grouped in threes";
    }

    std::string_view rest_;
    char option_;
    Decimal number_;
};

// As the server's input functions want it.
char* plain_text(const Decimal& number) {
    char* text = static_cast<char*>(palloc(number.mantissa.size() + number.exponent.size() + 2));
    char* end = text;
    if (number.negative) *end++ = '-';
    for (const char c : number.mantissa) {
        if (is_digit(c) || c == number.mark) *end++ = is_digit(c) ? c : '.';
    }
    *std::copy(number.exponent.begin(), number.exponent.end(), end) = '\0';
    return text;
}

Datum server_input(const char* text, Oid type, int32 typmod) {
    const PGFunction input = type == FLOAT4OID ? float4in : type == FLOAT8OID ? float8in : numeric_in;
    return DirectFunctionCall3(input, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid),
                               Int32GetDatum(typmod));
}

Parsed to_integer(const Decimal& number, Oid type) {
    // A spreadsheet shows a long identifier as 1.23457E+11, having lost its last digits.
    if (!number.exponent.empty()) return Parsed::refused("has an exponent, so digits may have been lost");
    int64 value = 0;
    if (number.is_exact()) {
        if (number.scale > 0 && number.magnitude % kPowersOfTen[number.scale] != 0)
            return Parsed::refused(kNotWhole);
        value = static_cast<int64>(number.scale > 0 ? number.magnitude / kPowersOfTen[number.scale]
                                                    : number.magnitude);
        if (number.negative) value = -value;
    } else {
        const std::string_view fraction = number.mantissa.substr(number.mantissa.size() - number.scale);
        if (fraction.find_first_not_of('0') != std::string_view::npos) return Parsed::refused(kNotWhole);
        value = DatumGetInt64(
            DirectFunctionCall1(numeric_int8, server_input(plain_text(number), NUMERICOID, -1)));
    }
    if (type == INT8OID) return Parsed::of(Int64GetDatum(value));
    const int64 greatest = type == INT4OID ? PG_INT32_MAX : PG_INT16_MAX;
    if (value > greatest || value < -greatest - 1) return Parsed::refused(kOutOfRange);
    return Parsed::of(type == INT4OID ? Int32GetDatum(static_cast<int32>(value))
                                      : Int16GetDatum(static_cast<int16>(value)));
}

Datum to_numeric(const Decimal& number, int32 typmod) {
    if (number.is_exact()) {
        if (typmod < 0) return pg::make_numeric(number.negative, number.magnitude, number.scale);
        // A negative scale reads as a large one here, and so is left to the server, as is any rounding.
        const int precision = (typmod - VARHDRSZ) >> 16;
        const int scale = (typmod - VARHDRSZ) & 0xFFFF;
        const int padding = scale - number.scale;
        if (padding >= 0 && number.digits + padding <= std::min(precision, kExactDigits)) {
            return pg::make_numeric(number.negative, number.magnitude * kPowersOfTen[padding], scale);
        }
    }
    return server_input(plain_text(number), NUMERICOID, typmod);
}

Datum to_float(const Decimal& number, Oid type) {
    // Both operands are exact, so the quotient is correctly rounded.
    if (type == FLOAT8OID && number.is_exact() && number.magnitude < uint64{1} << 53) {
        const double value =
            static_cast<double>(number.magnitude) / static_cast<double>(kPowersOfTen[number.scale]);
        return Float8GetDatum(number.negative ? -value : value);
    }
    return server_input(plain_text(number), type, -1);
}

// Only to say which option would read it.
bool looks_like_amount(std::string_view text) {
    constexpr std::string_view kTelltales[] = {"(", "$", "\u00A3", "\u00A5", "\u20AC"};
    return any_of(text, is_digit) && any_of(kTelltales, [&](std::string_view sign) {
               return text.find(sign) != std::string_view::npos;
           });
}

bool is_special(std::string_view text) {
    constexpr std::string_view kWords[] = {"nan",      "inf",       "+inf",     "-inf",
                                           "infinity", "+infinity", "-infinity"};
    return is_one_of(text, kWords);
}

}  // namespace

Parsed parse_number(std::string_view text, char decimal_mark, Oid type, int32 typmod) {
    NumberScanner scanner(text, decimal_mark);
    if (const char* problem = scanner.scan()) {
        if (looks_like_amount(text))
            return Parsed::refused("is not a number: for money, set currency_symbols");
        const bool has_specials = type == NUMERICOID || type == FLOAT4OID || type == FLOAT8OID;
        if (!has_specials || !is_special(text)) return Parsed::refused(problem);
        return Parsed::of(server_input(pnstrdup(text.data(), text.size()), type, typmod));
    }
    switch (type) {
        case NUMERICOID:
            return Parsed::of(to_numeric(scanner.number(), typmod));
        case MONEYOID:
            return Parsed::of(DirectFunctionCall1(numeric_cash, to_numeric(scanner.number(), -1)));
        case FLOAT4OID:
        case FLOAT8OID:
            return Parsed::of(to_float(scanner.number(), type));
        default:
            return to_integer(scanner.number(), type);
    }
}

}  // namespace loadguard
