#include "source/text_order.hpp"

#include "pg/names.hpp"

namespace loadguard {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kHexDigits = "0123456789abcdefABCDEF";

template <typename T>
int order_of(const T& left, const T& right) {
    return left < right ? -1 : right < left ? 1 : 0;
}

bool is_made_of(std::string_view text, std::string_view characters) {
    return text.find_first_not_of(characters) == kNowhere;
}

std::string_view without_leading_zeros(std::string_view digits) {
    return digits.substr(std::min(digits.find_first_not_of('0'), digits.size()));
}

// Decimal or hexadecimal, of any length.
int compare_digits(std::string_view left, std::string_view right) {
    left = without_leading_zeros(left);
    right = without_leading_zeros(right);
    if (left.size() != right.size()) return order_of(left.size(), right.size());
    return pg_strncasecmp(left.data(), right.data(), left.size());
}

struct PlainNumber {
    int sign;
    std::string_view whole, fraction;
};

std::optional<PlainNumber> read_number(std::string_view text, char decimal_mark) {
    const int sign = text.front() == '-' ? -1 : 1;
    if (text.front() == '-' || text.front() == '+') text.remove_prefix(1);
    const size_t mark = text.find(decimal_mark);
    const std::string_view whole = text.substr(0, mark);
    const std::string_view fraction = mark == kNowhere ? "" : text.substr(mark + 1);
    if (whole.empty() || !is_made_of(whole, kDigits) || !is_made_of(fraction, kDigits)) return std::nullopt;
    return PlainNumber{sign, whole, fraction.substr(0, fraction.find_last_not_of('0') + 1)};
}

bool is_lsn(std::string_view text) {
    const size_t slash = text.find('/');
    if (slash == kNowhere) return false;
    const std::string_view low = text.substr(slash + 1);
    const bool is_month_and_year = slash <= 2 && low.size() == 4 && is_made_of(low, kDigits) &&
                                   (low.substr(0, 2) == "19" || low.substr(0, 2) == "20");
    return !is_month_and_year && is_made_of(text.substr(0, slash), kHexDigits) && is_made_of(low, kHexDigits);
}

int compare_lsns(std::string_view left, std::string_view right) {
    const size_t left_slash = left.find('/');
    const size_t right_slash = right.find('/');
    const int high = compare_digits(left.substr(0, left_slash), right.substr(0, right_slash));
    return high != 0 ? high : compare_digits(left.substr(left_slash + 1), right.substr(right_slash + 1));
}

// Of equal width, with the same punctuation in the same places.
bool have_one_layout(std::string_view left, std::string_view right) {
    return std::equal(
        left.begin(), left.end(), right.begin(), right.end(),
        [](unsigned char a, unsigned char b) { return a == b || (isalnum(a) != 0 && isalnum(b) != 0); });
}

// Whether both start with an ISO date, and differ only in the digits before any time zone.
bool are_iso_in_one_zone(std::string_view left, std::string_view right) {
    constexpr std::string_view kDate = "0000-00-00";
    if (!have_one_layout(left, right) || !have_one_layout(left.substr(0, kDate.size()), kDate)) return false;
    const size_t zone = std::min(left.find_first_not_of("0123456789 T:.", kDate.size()), left.size());
    return is_made_of(left.substr(0, kDate.size()), "0123456789-") &&
           left.substr(zone) == right.substr(zone) && is_made_of(left.substr(zone), "0123456789:+-Z UTC");
}

// Unlike words, and what may be a date with its day or month first.
bool starts_with_greatest_part(std::string_view text) {
    const size_t digits = std::min(text.find_first_not_of(kDigits), text.size());
    const bool may_be_date = (digits == 1 || digits == 2) && text.find_first_of("/.-,") == digits;
    return !may_be_date && text.find(' ') == kNowhere;
}

}  // namespace

TextOrder::TextOrder(const TextOptions& options)
    : options_(options), to_instant_({"", TEXTOID}, {"", TIMESTAMPTZOID}, options) {}

std::optional<int> TextOrder::compare(std::string_view left, std::string_view right) {
    left = trim(left);
    right = trim(right);
    if (left == right) return 0;
    const auto has_value = [&](std::string_view text) {
        return !text.empty() && !contains(options_.null_strings, text);
    };
    if (!has_value(left) || !has_value(right)) return order_of(has_value(left), has_value(right));

    if (const std::optional<int> order = compare_numbers(left, right)) return order;
    if (is_lsn(left) && is_lsn(right)) return compare_lsns(left, right);
    if (left.size() == right.size() && is_made_of(left, kHexDigits) && is_made_of(right, kHexDigits))
        return compare_digits(left, right);
    if (are_iso_in_one_zone(left, right)) return order_of(left, right);
    if (const std::optional<int> order = compare_instants(left, right)) return order;
    const bool are_codes =
        have_one_layout(left, right) && starts_with_greatest_part(left) && starts_with_greatest_part(right);
    return are_codes ? std::optional(order_of(left, right)) : std::nullopt;
}

std::optional<int> TextOrder::compare_numbers(std::string_view left, std::string_view right) const {
    const char decimal_mark = options_.decimal_mark == "," ? ',' : '.';
    const std::optional<PlainNumber> a = read_number(left, decimal_mark);
    const std::optional<PlainNumber> b = read_number(right, decimal_mark);
    if (!a || !b) return std::nullopt;
    if (a->sign != b->sign) return a->sign;
    const int whole = compare_digits(a->whole, b->whole);
    return a->sign * (whole != 0 ? whole : order_of(a->fraction, b->fraction));
}

std::optional<int> TextOrder::compare_instants(std::string_view left, std::string_view right) {
    const Conversion a = to_instant_.convert_safely(pg::text_datum(left), false);
    if (a.is_null) return std::nullopt;
    const Conversion b = to_instant_.convert_safely(pg::text_datum(right), false);
    if (b.is_null) return std::nullopt;
    return order_of(DatumGetTimestampTz(a.value), DatumGetTimestampTz(b.value));
}

}  // namespace loadguard
