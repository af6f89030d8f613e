// Dates and timestamps. The server's own parser guesses too readily, depends on settings and is slow.
#include "source/text_parser.hpp"

extern "C" {
#include "pgtime.h"
#include "utils/date.h"
#include "utils/datetime.h"
}

namespace loadguard {
namespace {

constexpr const char* kNotADate = "is not a whole date";
constexpr const char* kNoSuchDate = "is not a date in the calendar";
constexpr const char* kNotInOrder = "is not a date in the order that date_order gives";
constexpr const char* kNeedsOrder =
    "could be read in more than one order: set date_order to 'DMY', 'MDY' or 'YMD'";
constexpr const char* kNotATime = "does not end in a valid time of day";
constexpr const char* kUnknownZone =
    "ends in something other than Z, UTC, an offset or a zone such as Europe/Paris";

constexpr std::string_view kMonths[] = {"january",   "february", "march",    "april",
                                        "may",       "june",     "july",     "august",
                                        "september", "october",  "november", "december"};
constexpr std::string_view kWeekdays[] = {"monday", "tuesday",  "wednesday", "thursday",
                                          "friday", "saturday", "sunday"};

bool is_letter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }

// Counted from 1, of the name that the word spells or shortens; 0 if none.
template <size_t N>
int number_of_name(std::string_view word, const std::string_view (&names)[N]) {
    for (size_t i = 0; i < N && word.size() >= 3; i++) {
        if (same_word(word, names[i].substr(0, word.size()))) return static_cast<int>(i) + 1;
    }
    return 0;
}

// The server would also make a zone of any word with a number after it.
bool is_zone_name(std::string_view name) {
    return name.find('/') != std::string_view::npos &&
           (!any_of(name, is_digit) || same_word(name.substr(0, 7), "etc/gmt"));
}

struct Number {
    int value = 0;
    int digits = 0;  // 0 if there was none
};

struct Moment {
    int year = 0, month = 0, day = 0;
    int64 time = 0;             // microseconds since midnight
    std::optional<int> offset;  // seconds east of UTC
    pg_tz* zone = nullptr;
};

class DatetimeScanner {
public:
    DatetimeScanner(std::string_view text, DateOrderOption order) : rest_(text), order_(order) {}

    // The problem, or nullptr.
    const char* scan() {
        if (!read_iso_date()) read_other_date();
        if (problem_ == nullptr && !rest_.empty() && !has_time_) read_time();
        if (problem_ == nullptr && !rest_.empty()) read_zone_and_era();
        if (problem_ == nullptr && !is_in_calendar()) problem_ = used_order_ ? kNotInOrder : kNoSuchDate;
        return problem_;
    }

    // Likewise for a time of day with no date.
    const char* scan_time() {
        read_time();
        skip_spaces_and("");
        if (problem_ == nullptr) read_zone();
        return has_time_ && problem_ == nullptr && rest_.empty() && moment_.zone == nullptr
                   ? nullptr
                   : "is not a time of day, with at most Z, UTC or an offset after it";
    }

    const Moment& moment() const { return moment_; }

private:
    char peek(size_t ahead = 0) const { return ahead < rest_.size() ? rest_[ahead] : '\0'; }

    bool skip(char c) {
        if (peek() != c) return false;
        rest_.remove_prefix(1);
        return true;
    }

    void skip_spaces_and(std::string_view marks) {
        while (!rest_.empty()) {
            const size_t length = marks.find(rest_[0]) != std::string_view::npos ? 1 : leading_space(rest_);
            if (length == 0) return;
            rest_.remove_prefix(length);
        }
    }

    std::string_view peek_word() const {
        size_t length = 0;
        while (is_letter(peek(length))) length++;
        return rest_.substr(0, length);
    }

    bool skip_word(std::string_view word) {
        if (!is_letter(peek()) || !same_word(peek_word(), word)) return false;
        rest_.remove_prefix(word.size());
        return true;
    }

    Number read_number(int most_digits = 9) {
        Number number;
        for (; number.digits < most_digits && is_digit(peek(number.digits)); number.digits++) {
            number.value = number.value * 10 + (rest_[number.digits] - '0');
        }
        rest_.remove_prefix(number.digits);
        return number;
    }

    bool read_iso_date() {
        if (peek(4) != '-' || peek(7) != '-' || is_digit(peek(10))) return false;
        for (const int i : {0, 1, 2, 3, 5, 6, 8, 9}) {
            if (!is_digit(peek(i))) return false;
        }
        const auto pair_at = [&](int i) { return (rest_[i] - '0') * 10 + (rest_[i + 1] - '0'); };
        set_date(pair_at(0) * 100 + pair_at(2), pair_at(5), pair_at(8));
        rest_.remove_prefix(10);
        return true;
    }

    void set_date(int year, int month, int day) {
        moment_.year = year;
        moment_.month = month;
        moment_.day = day;
    }

    void read_other_date() {
        if (number_of_name(peek_word(), kWeekdays) != 0) rest_.remove_prefix(peek_word().size());
        Number numbers[3];
        int count = 0;
        int month = 0;
        for (int field = 0; field < 3 && problem_ == nullptr; field++) {
            skip_spaces_and(field == 0 && !is_letter(peek()) ? ",." : "-/.,");
            if (skip_word("of")) skip_spaces_and("");
            if (const int named = month == 0 ? number_of_name(peek_word(), kMonths) : 0) {
                month = named;
                rest_.remove_prefix(peek_word().size());
                continue;
            }
            if (field == 2 && month != 0 && (peek(1) == ':' || peek(2) == ':')) read_time_before_year();
            const Number number = numbers[count++] = read_number();
            if (field == 0 && number.digits == 8)
                return set_date(number.value / 10000, number.value / 100 % 100, number.value % 100);
            if (number.digits == 0) problem_ = kNotADate;
            for (const char* ordinal : {"st", "nd", "rd", "th"}) skip_word(ordinal);
        }
        if (problem_ != nullptr) return;
        month != 0 ? resolve_named(numbers[0], month, numbers[1])
                   : resolve_numeric(numbers[0], numbers[1], numbers[2]);
    }

    // As in "Tue Mar 4 10:30:00 UTC 2025".
    void read_time_before_year() {
        read_time();
        skip_spaces_and("");
        if (!is_digit(peek())) read_zone();
        skip_spaces_and("");
    }

    void resolve_named(Number first, int month, Number last) {
        const bool short_year = first.digits < 4 && last.digits < 4;
        const bool year_first = short_year ? order_ == DateOrderOption::YMD : first.digits >= 4;

        set_parts(year_first ? first : last, {month, 2}, year_first ? last : first);
    }

    void resolve_numeric(Number first, Number second, Number third) {
        if (first.digits >= 4) return set_parts(first, second, third);
        used_order_ = true;
        if (order_ == DateOrderOption::Unset) problem_ = kNeedsOrder;
        if (order_ == DateOrderOption::YMD) set_parts(first, second, third);
        if (order_ == DateOrderOption::DMY) set_parts(third, second, first);
        if (order_ == DateOrderOption::MDY) set_parts(third, first, second);
    }

    void set_parts(Number year, Number month, Number day) {
        const bool well_formed =
            (year.digits == 2 || year.digits >= 4) && month.digits <= 2 && day.digits <= 2;
        if (!well_formed && problem_ == nullptr) problem_ = used_order_ ? kNotInOrder : kNotADate;
        // The server's rule: the year nearest to 2020.
        const int century = year.digits != 2 ? 0 : year.value < 70 ? 2000 : 1900;
        set_date(century + year.value, month.value, day.value);
    }

    int64 read_fraction() {
        const Number first = read_number(7);
        while (is_digit(peek())) rest_.remove_prefix(1);
        int64 tenths_of_microseconds = first.value;
        for (int digits = first.digits; digits < 7; digits++) tenths_of_microseconds *= 10;
        return (tenths_of_microseconds + 5) / 10;
    }

    // 0 for none, 1 for a.m., 2 for p.m.
    int read_half_of_day() {
        if (peek() == ' ' || IS_HIGHBIT_SET(peek())) skip_spaces_and("");
        if (!is_letter(peek())) return 0;
        for (const std::string_view spelling : {"am", "pm", "a.m.", "p.m."}) {
            if (!same_word(rest_.substr(0, spelling.size()), spelling) || is_letter(peek(spelling.size())))
                continue;
            rest_.remove_prefix(spelling.size());
            return spelling[0] == 'a' ? 1 : 2;
        }
        return 0;
    }

    void read_time() {
        const bool after_t = skip('T') || (is_digit(peek(1)) && skip('t'));
        skip_spaces_and(",");
        if (skip_word("at")) skip_spaces_and("");
        if (!is_digit(peek())) {
            if (after_t) problem_ = kNotATime;
            return;
        }
        const bool compact = after_t && is_digit(peek(2));
        const auto next_part = [&] { return compact || skip(':') ? read_number(2) : Number{}; };
        const Number hour = read_number(2);
        const Number minute = next_part();
        const Number second = next_part();
        const bool ends_in_colon = *(rest_.data() - 1) == ':';
        const int64 fraction = second.digits == 2 && (skip('.') || skip(',')) ? read_fraction() : 0;
        const int half = read_half_of_day();

        const int hours = half == 0 ? hour.value : hour.value % 12 + (half - 1) * 12;
        moment_.time = ((int64{hours} * 60 + minute.value) * 60 + second.value) * USECS_PER_SEC + fraction;
        has_time_ = true;
        const bool complete = minute.digits == 2 || (half != 0 && minute.digits == 0);
        const bool in_range = minute.value < 60 && second.value <= 60 && (half == 0 || hour.value <= 12);
        if (!complete || !in_range || second.digits == 1 || ends_in_colon || moment_.time > USECS_PER_DAY)
            problem_ = kNotATime;
    }

    void read_offset() {
        const int sign = peek() == '-' ? -1 : 1;
        rest_.remove_prefix(1);
        const Number hours = read_number(2);
        skip(':');
        const Number minutes = read_number(2);
        const Number seconds = skip(':') ? read_number(2) : Number{};
        if (hours.digits == 0 || hours.value > MAX_TZDISP_HOUR || minutes.digits == 1 || minutes.value > 59 ||
            seconds.value > 59) {
            problem_ = kUnknownZone;
        }
        moment_.offset = sign * ((hours.value * 60 + minutes.value) * 60 + seconds.value);
    }

    // Never an abbreviation such as CST, which names several zones.
    void read_zone() {
        if (skip_word("z") || skip_word("utc") || skip_word("gmt")) moment_.offset = 0;
        if (peek() == '+' || peek() == '-') return read_offset();
        const std::string_view name = rest_.substr(0, rest_.find(' '));
        if (moment_.offset || !is_letter(peek()) || !is_zone_name(name)) return;
        moment_.zone = pg_tzset(pnstrdup(name.data(), name.size()));
        if (moment_.zone != nullptr) rest_.remove_prefix(name.size());
    }

    void read_zone_and_era() {
        skip_spaces_and("");
        if (has_time_ || is_letter(peek())) read_zone();
        skip_spaces_and("");
        before_christ_ = skip_word("bc");
        if (!rest_.empty()) problem_ = has_time_ ? kUnknownZone : kNotADate;
    }

    bool is_in_calendar() {
        if (moment_.year < 1 || moment_.month < 1 || moment_.month > MONTHS_PER_YEAR || moment_.day < 1)
            return false;
        if (before_christ_) moment_.year = 1 - moment_.year;
        return moment_.day <= day_tab[isleap(moment_.year) ? 1 : 0][moment_.month - 1] &&
               IS_VALID_JULIAN(moment_.year, moment_.month, moment_.day);
    }

    std::string_view rest_;
    DateOrderOption order_;
    Moment moment_;
    const char* problem_ = nullptr;
    bool has_time_ = false, used_order_ = false, before_christ_ = false;
};

int offset_in_zone(const Moment& moment, pg_tz* zone) {
    pg_tm fields{};
    fields.tm_year = moment.year;
    fields.tm_mon = moment.month;
    fields.tm_mday = moment.day;
    fields.tm_sec = static_cast<int>(moment.time / USECS_PER_SEC);
    return -DetermineTimeZoneOffset(&fields, zone);
}

Parsed to_timestamp(const Moment& moment, int64 day, Oid type, int32 typmod) {
    if (day >= TIMESTAMP_END_JULIAN - POSTGRES_EPOCH_JDATE) return Parsed::refused(kNoSuchDate);
    Timestamp value = day * USECS_PER_DAY + moment.time;
    const bool names_zone = moment.offset || moment.zone != nullptr;
    if (type == TIMESTAMPTZOID || names_zone) {
        pg_tz* zone = moment.zone != nullptr ? moment.zone : session_timezone;
        value -= (moment.offset ? *moment.offset : offset_in_zone(moment, zone)) * USECS_PER_SEC;
    }
    if (!IS_VALID_TIMESTAMP(value)) return Parsed::refused(kNoSuchDate);
    Datum result = TimestampGetDatum(value);
    // The server would drop the zone unread.
    if (type == TIMESTAMPOID && names_zone) result = DirectFunctionCall1(timestamptz_timestamp, result);
    return Parsed::of(typmod < 0 ? result
                                 : DirectFunctionCall2(timestamp_scale, result, Int32GetDatum(typmod)));
}

std::optional<Datum> parse_infinity(std::string_view text, Oid type) {
    const bool negative = same_word(text, "-infinity");
    if (!negative && !same_word(text, "infinity") && !same_word(text, "+infinity")) return std::nullopt;
    if (type == DATEOID) return DateADTGetDatum(negative ? DATEVAL_NOBEGIN : DATEVAL_NOEND);
    return TimestampGetDatum(negative ? DT_NOBEGIN : DT_NOEND);
}

}  // namespace

Parsed parse_time(std::string_view text, Oid type, int32 typmod) {
    DatetimeScanner scanner(text, DateOrderOption::Unset);
    if (const char* problem = scanner.scan_time()) return Parsed::refused(problem);
    const Moment& moment = scanner.moment();
    TimeADT time = moment.time;
    AdjustTimeForTypmod(&time, typmod);
    if (type == TIMEOID)
        return moment.offset ? Parsed::refused("has a zone, which a time cannot keep")
                             : Parsed::of(TimeADTGetDatum(time));

    // Without a date, a zone that changes its clocks has no one offset.
    long offset = moment.offset.value_or(0);
    if (!moment.offset && !pg_get_timezone_offset(session_timezone, &offset))
        return Parsed::refused("needs an offset, as that of time_zone varies");
    auto* with_zone = static_cast<TimeTzADT*>(palloc0(sizeof(TimeTzADT)));
    with_zone->time = time;
    with_zone->zone = static_cast<int32>(-offset);
    return Parsed::of(TimeTzADTPGetDatum(with_zone));
}

bool names_time_zone(std::string_view text) {
    // The scan ends early if the year is not where the order has it.
    for (const DateOrderOption order : {DateOrderOption::DMY, DateOrderOption::YMD}) {
        DatetimeScanner scanner(text, order);
        const bool is_read = scanner.scan() == nullptr;
        if (scanner.moment().offset || scanner.moment().zone != nullptr) return true;
        if (is_read) break;
    }
    return false;
}

Parsed parse_datetime(std::string_view text, DateOrderOption order, Oid type, int32 typmod) {
    DatetimeScanner scanner(text, order);
    if (const char* problem = scanner.scan()) {
        const std::optional<Datum> infinity = parse_infinity(text, type);
        return infinity ? Parsed::of(*infinity) : Parsed::refused(problem);
    }
    const Moment& moment = scanner.moment();
    const int day = date2j(moment.year, moment.month, moment.day) - POSTGRES_EPOCH_JDATE;
    if (type != DATEOID) return to_timestamp(moment, day, type, typmod);
    if (moment.time != 0) return Parsed::refused("has a time of day, which a date cannot keep");
    return IS_VALID_DATE(day) ? Parsed::of(DateADTGetDatum(day)) : Parsed::refused(kNoSuchDate);
}

}  // namespace loadguard
