#include "source/source_clock.hpp"

#include "pg/names.hpp"
#include "source/text_parser.hpp"

extern "C" {
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/fmgrprotos.h"
}

namespace loadguard {
namespace {

constexpr std::string_view kIsoDatePattern = "0000-00-00";

// Takes a piece off the front of the text, if that fits the pattern, in which a 0 stands for any digit.
bool take_pattern(std::string_view& text, std::string_view pattern) {
    const auto fits = [](char wanted, char found) {
        return wanted == '0' ? is_digit(found) : found == wanted;
    };
    if (text.size() < pattern.size() || !std::equal(pattern.begin(), pattern.end(), text.begin(), fits))
        return false;
    text.remove_prefix(pattern.size());
    return true;
}

// Likewise for a pattern that ends in two digits. Gives their value, or else 0.
int64 take_two_digits(std::string_view& text, std::string_view pattern) {
    const std::string_view whole = text;
    if (!take_pattern(text, pattern)) return 0;
    return (whole[pattern.size() - 2] - '0') * 10 + whole[pattern.size() - 1] - '0';
}

struct IsoTime {
    Timestamp wall_time;
    // East of UTC, if the text says.
    std::optional<int64> offset;
};

std::optional<int64> iso_offset(std::string_view text) {
    if (text.empty()) return std::nullopt;
    if (is_one_of(text, {"Z", "UTC", "GMT"})) return 0;
    const char sign = text.front();
    if (sign != '+' && sign != '-') return std::nullopt;
    text.remove_prefix(1);
    int64 offset = take_two_digits(text, "00") * USECS_PER_HOUR;
    take_pattern(text, ":");
    offset += take_two_digits(text, "00") * USECS_PER_MINUTE;
    return sign == '+' ? offset : -offset;
}

// To the second. Unlike parse_datetime() it raises nothing, so a row costs no subtransaction.
std::optional<IsoTime> read_iso_time(std::string_view text) {
    if (!starts_with_date(text)) return std::nullopt;
    const int64 century = take_two_digits(text, "00");
    const int year = static_cast<int>(century * 100 + take_two_digits(text, "00"));
    const int month = static_cast<int>(take_two_digits(text, "-00"));
    const int day = static_cast<int>(take_two_digits(text, "-00"));
    Timestamp time = (date2j(year, month, day) - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY;
    if (!take_pattern(text, "T") && !take_pattern(text, " ")) return IsoTime{time, std::nullopt};
    time += take_two_digits(text, "00") * USECS_PER_HOUR;
    time += take_two_digits(text, ":00") * USECS_PER_MINUTE;
    time += take_two_digits(text, ":00") * USECS_PER_SEC;
    text.remove_prefix(std::min(text.find_first_not_of(".,0123456789"), text.size()));
    return IsoTime{time, iso_offset(trim(text))};
}

std::string text_of_watermark(Datum value, Oid type) {
    return type == NAMEOID ? DatumGetCString(value) : pg::datum_text(value);
}

}  // namespace

bool starts_with_date(std::string_view text) { return take_pattern(text, kIsoDatePattern); }

SourceClock::SourceClock(Oid type, const std::string& time_zone, TimestampTz now)
    : type_(type), is_text_(is_text_type(type)), now_(now) {
    pg::with_settings({{"TimeZone", time_zone.c_str()}}, [&] {
        zone_ = session_timezone;
        wall_now_ = pg::call([&] {
            return DatumGetTimestamp(DirectFunctionCall1(timestamptz_timestamp, TimestampTzGetDatum(now)));
        });
    });
}

Timestamp SourceClock::settled_time(Timestamp wall_time) const {
    if (TIMESTAMP_NOT_FINITE(wall_time)) return wall_time;
    // No zone is a day from UTC, or changes twice in two days.
    const pg_time_t day_before = timestamptz_to_time_t(wall_time) - SECS_PER_DAY;
    long offset_before = 0, offset_after = 0;
    int is_summer = 0;
    pg_time_t change = 0;
    if (pg_next_dst_boundary(&day_before, &offset_before, &is_summer, &change, &offset_after, &is_summer,
                             zone_) != 1)
        return wall_time;
    const Timestamp start = time_t_to_timestamptz(change + offset_after);
    return wall_time >= start && wall_time < time_t_to_timestamptz(change + offset_before) ? start
                                                                                           : wall_time;
}

bool SourceClock::is_future_wall_time(Timestamp wall_time) const {
    return wall_time > wall_now_ && settled_time(wall_time) > wall_now_;
}

bool SourceClock::is_future(Datum value) const {
    if (type_ == TIMESTAMPTZOID) return DatumGetTimestampTz(value) > now_;
    if (type_ == TIMESTAMPOID) return is_future_wall_time(DatumGetTimestamp(value));
    if (type_ == DATEOID) return DatumGetDateADT(value) > wall_now_ / USECS_PER_DAY;
    const std::optional<IsoTime> time =
        is_text_ ? read_iso_time(text_of_watermark(value, type_)) : std::nullopt;
    if (!time) return false;
    return time->offset ? time->wall_time - *time->offset > now_ : is_future_wall_time(time->wall_time);
}

Datum SourceClock::settled(Datum value) const {
    if (type_ == TIMESTAMPOID) return TimestampGetDatum(settled_time(DatumGetTimestamp(value)));
    if (!is_text_ || type_ == NAMEOID) return value;
    const std::string text = pg::datum_text(value);
    const std::optional<IsoTime> time = read_iso_time(text);
    if (!time || settled_time(time->wall_time) == time->wall_time) return value;
    // Cut short, it sorts before every time in that hour.
    const int64 hour =
        (settled_time(time->wall_time) % USECS_PER_DAY + USECS_PER_DAY) % USECS_PER_DAY / USECS_PER_HOUR;
    return pg::text_datum(format("{}{}{}", text.substr(0, kIsoDatePattern.size() + 1), hour / 10, hour % 10));
}

}  // namespace loadguard
