#include "source/epoch.hpp"

#include "pg/names.hpp"
#include "pg/numeric.hpp"
#include "pg/varlena.hpp"
#include "source/json_reader.hpp"
#include "source/matching.hpp"

extern "C" {
#include "utils/date.h"
#include "utils/numeric.h"
}

namespace loadguard {
namespace {

constexpr int64 kDaysFrom1970To2000 = POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE;
constexpr int64 kDaysFrom2000To10000 = 2921940;
constexpr const char* kCountTooLarge = "is out of range for a date or time";

Error invalid_epoch_unit(const std::string& value) {
    return Error(ERRCODE_INVALID_PARAMETER_VALUE, format("invalid value for epoch_unit: \"{}\"", value))
        .with_hint(R"(Use 's', 'ms', 'us' or 'ns', or map columns to them, as in '{"created_at": "ms"}'.)");
}

EpochUnit unit_named(std::string_view name, const std::string& option) {
    if (name == "s") return EpochUnit::Seconds;
    if (name == "ms") return EpochUnit::Milliseconds;
    if (name == "us") return EpochUnit::Microseconds;
    if (name == "ns") return EpochUnit::Nanoseconds;
    throw invalid_epoch_unit(option);
}

EpochUnit unit_in_map(const std::string& option, const Strings& names) {
    JsonbValue map = json_null();
    pg::attempt_on_data([&] { map = pg::call(json_root, pg::text_datum(option), TEXTOID); });
    if (!is_json_object(map) || json_size(map) == 0) throw invalid_epoch_unit(option);
    const JsonMembers members = members_in(map.val.binary.data);
    std::vector<EpochUnit> units;
    units.reserve(members.values.size());
    for (const JsonbValue& unit : members.values) units.push_back(unit_named(string_in(unit), option));
    for (const std::string& name : names) {
        const int key = match_names(members.keys, {name})[0];
        if (key != kNoColumn) return units[key];
    }
    return EpochUnit::Unset;
}

pg::NumericParts parts_of(Datum number) { return pg::read_numeric(pg::bytes_of(number)); }

Parsed date_since_1970(const pg::NumericParts& count) {
    if (count.limb_count > count.weight + 1) return Parsed::refused("is not a whole number of days");
    const std::optional<int64> days = pg::as_integer(count);
    if (!days || *days < PG_INT32_MIN || !IS_VALID_DATE(*days - kDaysFrom1970To2000))
        return Parsed::refused(kCountTooLarge);
    return Parsed::of(DateADTGetDatum(static_cast<DateADT>(*days - kDaysFrom1970To2000)));
}

}  // namespace

EpochUnit epoch_unit_of(const TextOptions& options, const Strings& names, Oid type) {
    const std::string& option = options.epoch_unit;
    if (option.empty()) return EpochUnit::Unset;
    const EpochUnit unit = contains(option, '{') ? unit_in_map(option, names) : unit_named(option, option);
    return type == DATEOID ? EpochUnit::Days : unit;
}

Parsed count_microseconds(Datum count, EpochUnit unit, bool must_be_exact) {
    const int64 factor = unit == EpochUnit::Seconds        ? USECS_PER_SEC
                         : unit == EpochUnit::Milliseconds ? 1000
                                                           : 1;
    const pg::NumericParts parts = parts_of(count);
    if (parts.kind != pg::NumericParts::Kind::Finite) return Parsed::refused(kCountTooLarge);
    std::optional<int64> whole = pg::as_integer(parts);
    if (whole && unit != EpochUnit::Nanoseconds) {
        return __builtin_mul_overflow(*whole, factor, &*whole) ? Parsed::refused(kCountTooLarge)
                                                               : Parsed::of(Int64GetDatum(*whole));
    }
    const Datum exact = DirectFunctionCall2(
        numeric_mul, count, pg::make_numeric(false, factor, unit == EpochUnit::Nanoseconds ? 3 : 0));
    const Datum rounded = DirectFunctionCall2(numeric_round, exact, Int32GetDatum(0));
    if (must_be_exact && !DatumGetBool(DirectFunctionCall2(numeric_eq, exact, rounded)))
        return Parsed::refused(kFinerThanMicroseconds);
    whole = pg::as_integer(parts_of(rounded));
    return whole ? Parsed::of(Int64GetDatum(*whole)) : Parsed::refused(kCountTooLarge);
}

Parsed time_since_1970(Datum count, EpochUnit unit, bool must_be_exact) {
    using Kind = pg::NumericParts::Kind;
    const pg::NumericParts parts = parts_of(count);
    const bool is_date = unit == EpochUnit::Days;
    if (parts.kind == Kind::NotANumber) return Parsed::refused(kCountTooLarge);
    if (parts.kind == Kind::Infinity)
        return Parsed::of(is_date ? DateADTGetDatum(DATEVAL_NOEND) : TimestampGetDatum(DT_NOEND));
    if (parts.kind == Kind::NegativeInfinity)
        return Parsed::of(is_date ? DateADTGetDatum(DATEVAL_NOBEGIN) : TimestampGetDatum(DT_NOBEGIN));
    if (is_date) return date_since_1970(parts);

    const Parsed microseconds = count_microseconds(count, unit, must_be_exact);
    if (microseconds.problem() != nullptr) return microseconds;
    Timestamp time = 0;
    const bool overflows = __builtin_sub_overflow(DatumGetInt64(microseconds.value()),
                                                  kDaysFrom1970To2000 * USECS_PER_DAY, &time);
    return overflows || !IS_VALID_TIMESTAMP(time) ? Parsed::refused(kCountTooLarge)
                                                  : Parsed::of(TimestampGetDatum(time));
}

// Today in the next smaller unit is a valid time too, some fifty thousand years from now.
Parsed time_by_option(Datum count, EpochUnit unit, bool must_be_exact) {
    if (unit == EpochUnit::Unset)
        return Parsed::refused(
            "is not a whole date: if it counts from 1970, as a spreadsheet's does not, set epoch_unit");
    const Parsed time = time_since_1970(count, unit, must_be_exact);
    if (time.problem() != nullptr || parts_of(count).kind != pg::NumericParts::Kind::Finite) return time;
    if (unit == EpochUnit::Days && DatumGetDateADT(time.value()) >= kDaysFrom2000To10000)
        return Parsed::refused("is after the year 9999, as with epoch_unit a date counts days");
    if (unit != EpochUnit::Days && DatumGetTimestamp(time.value()) >= kDaysFrom2000To10000 * USECS_PER_DAY)
        return Parsed::refused("is after the year 9999: check epoch_unit");
    return time;
}

}  // namespace loadguard
