#include "source/watermark.hpp"

#include <cmath>

#include "pg/names.hpp"
#include "source/unpacked_source.hpp"

extern "C" {
#include "parser/parse_oper.h"
#include "utils/date.h"
#include "utils/datum.h"
#include "utils/numeric.h"
}

namespace loadguard {
namespace {

// Past such a value no row could ever be read.
bool is_endless(Datum value, Oid type) {
    switch (type) {
        case DATEOID:
            return DATE_NOT_FINITE(DatumGetDateADT(value));
        case TIMESTAMPOID:
        case TIMESTAMPTZOID:
            return TIMESTAMP_NOT_FINITE(DatumGetTimestamp(value));
        case FLOAT4OID:
        case FLOAT8OID:
            return !std::isfinite(type == FLOAT4OID ? DatumGetFloat4(value) : DatumGetFloat8(value));
        case NUMERICOID:
            return pg::call([&] {
                return numeric_is_nan(DatumGetNumeric(value)) || numeric_is_inf(DatumGetNumeric(value));
            });
        default:
            return false;
    }
}

bool is_plain_number(const std::string& text) {
    return text.find_first_not_of("0123456789. ") == std::string::npos;
}

bool is_number_type(Oid type) {
    return contains(std::initializer_list<Oid>{INT2OID, INT4OID, INT8OID, NUMERICOID, FLOAT4OID, FLOAT8OID},
                    type);
}

bool is_datetime_type(Oid type) { return type == TIMESTAMPOID || type == TIMESTAMPTZOID || type == DATEOID; }

Error bad_lookback(const std::string& lookback, const char* hint) {
    return Error(ERRCODE_INVALID_PARAMETER_VALUE, format("invalid value for lookback: \"{}\"", lookback))
        .with_hint(hint);
}

// Nothing, which is the beginning, if they can no longer be compared.
std::optional<std::string> earlier_watermark(const Target& target, const std::optional<std::string>& left,
                                             const std::optional<std::string>& right) {
    if (!left || !right) return std::nullopt;
    if (left == right) return left;
    std::optional<std::string> earlier;
    pg::attempt([&] {
        pg::with_scratch([&] {
            const TableDesc desc(target.relation, NoLock);
            const TableDesc source(lock_source(target, target.source_name(), "source"), NoLock);
            earlier = is_earlier(watermark_field(target, desc, source), *left, *right) ? left : right;
        });
    });
    return earlier;
}

}  // namespace

std::string stable_text(Datum value, Oid type) {
    std::string text;
    pg::with_fixed_formats("UTC", [&] { text = pg::value_text(value, type); });
    return text;
}

Datum from_stable_text(const std::string& text, Oid type, const char* time_zone) {
    Datum value = 0;
    pg::with_fixed_formats(time_zone, [&] {
        value = pg::call([&] {
            Oid input = InvalidOid;
            Oid parameter = InvalidOid;
            getTypeInputInfo(type, &input, &parameter);
            return OidInputFunctionCall(input, pstrdup(text.c_str()), parameter, -1);
        });
    });
    return value;
}

std::optional<std::string> if_still_valid(const std::optional<std::string>& stored, Oid type) {
    bool reads_back = false;
    const auto read = [&] { reads_back = stable_text(from_stable_text(*stored, type), type) == *stored; };
    if (stored) pg::attempt_on_data(read, &Error::could_be_bad_input);
    return reads_back ? stored : std::nullopt;
}

Greatest::Greatest(const pg::Field& field, const std::optional<std::string>& earlier)
    : field_(field),
      order_({pg::default_order(0, field)}),
      greatest_(pg::describe({field})),
      earlier_(pg::Row::allocate(1)) {
    if (!if_still_valid(earlier, field.type)) return;
    earlier_.set(0, from_stable_text(*earlier, field.type));
    greatest_.keep(earlier_);
}

void Greatest::note(pg::Row row, int column) {
    const pg::Row value = row.from(column);
    if (value.nulls[0] || is_endless(value.values[0], field_.type)) return;
    if (greatest_.row().nulls[0] || order_.compare(value, greatest_.row()) > 0) greatest_.keep(value);
}

std::optional<std::string> Greatest::text() const {
    const pg::Row greatest = greatest_.row();
    return greatest.nulls[0] ? std::nullopt : std::optional(stable_text(greatest.values[0], field_.type));
}

bool Greatest::is_before_earlier(pg::Row row, int column) const {
    return !earlier_.nulls[0] && !row.nulls[column] && order_.compare(row.from(column), earlier_) < 0;
}

Watermark::Watermark(const Target& target, const TableDesc& desc, const TableDesc& source,
                     const SourceColumns& columns)
    : target_(target), column_{columns.watermark, source.columns[columns.watermark].without_domain()} {
    const auto fed = std::find(columns.of_target.begin(), columns.of_target.end(), columns.watermark);
    const Column* typed =
        fed != columns.of_target.end() ? &desc.columns[fed - columns.of_target.begin()] : nullptr;
    const bool is_text = is_text_type(column_.field.type);
    if (is_text && typed == nullptr) {
        throw Error(ERRCODE_DATATYPE_MISMATCH,
                    format("watermark_column \"{}\" is text, in which 10 comes before 9", column_.field.name))
            .with_hint("Cast it in a view, or give the target a column of that name and the right type.");
    }
    is_epoch_ = is_number_type(column_.field.type) && !target.text.epoch_unit.empty() && typed != nullptr &&
                is_datetime_type(typed->base_type);
    const bool takes_type = is_epoch_ || (is_text && !is_text_type(typed->base_type));
    if (takes_type) column_.field = {typed->name, typed->base_type, typed->base_typmod};
    needs_converting_ = takes_type || source.columns[columns.watermark].in_payload;
    pg::default_order(0, column_.field);
    lookback_sql();
}

std::string Watermark::lookback_sql() const {
    const std::string& lookback = target_.lookback;
    if (lookback.empty()) return "";
    const Oid type = column_.field.type;
    if (is_datetime_type(type)) {
        if (is_plain_number(lookback) && type != DATEOID)
            throw bad_lookback(lookback, "Give a unit, as in '10 minutes'.");
        const std::string span = is_plain_number(lookback) ? lookback + " days" : lookback;
        const bool is_interval = !pg::attempt_on_data([&] { from_stable_text(span, INTERVALOID); });
        if (!is_interval || span.find('-') != std::string::npos || span.find("ago") != std::string::npos) {
            throw bad_lookback(lookback,
                               "For a date or time, give a positive interval such as '10 minutes'.");
        }
        return format(" - {}::interval", pg::quote_text(span));
    }
    if (!is_number_type(type) && type != PG_LSNOID) {
        throw bad_lookback(lookback,
                           "Only a date, timestamp, number or pg_lsn watermark can have a lookback.");
    }
    if (!is_plain_number(lookback) || pg::attempt_on_data([&] { from_stable_text(lookback, NUMERICOID); })) {
        throw bad_lookback(lookback, "For a counter, give a positive number such as '1000'.");
    }
    return format(" - {}::numeric", pg::quote_text(lookback));
}

pg::Param Watermark::start(const std::string& watermark) const {
    const Oid type = column_.field.type;
    std::string start = watermark;
    if (!target_.lookback.empty()) {
        pg::Query earlier(format("SELECT ($1{})::{}::text", lookback_sql(), pg::type_sql(type, -1)),
                          {{type, from_stable_text(watermark, type), false}});
        const auto underflow = pg::attempt_on_data([&] {
            pg::with_fixed_formats("UTC", [&] { start = earlier.text_value().value_or(watermark); });
        });
        if (underflow) return {type, 0, true};
    }
    return {type, from_stable_text(start, type), false};
}

std::optional<std::string> Watermark::filter_sql(const std::string& watermark) const {
    if (needs_converting_) return std::nullopt;
    const pg::Field& field = column_.field;
    const Oid at_or_past = pg::call(get_negator, pg::default_order(0, field).ordering);
    const std::string column = format("{}::{}", pg::quote_name(field.name), pg::type_sql(field.type, -1));
    std::string filter = pg::operator_sql(column, field.type, at_or_past, "$1", field.type);
    if (!is_text_type(field.type) || starts_with_date(watermark)) return filter;
    // A counter that is kept as text grows longer, and 10 sorts before 9.
    return format("({} OR length({}::text) > length($1::text))", filter, column);
}

SourceClock Watermark::clock(TimestampTz now) const {
    return {column_.field.type, is_epoch_ ? "UTC" : target_.text.time_zone, now};
}

// With effective_at, the instant is not when the load started.
MovingWatermark::MovingWatermark(const Job& job, const Watermark& watermark)
    : target_(job.target),
      type_(watermark.column().field.type),
      clock_(watermark.clock(job.replays_past ? GetCurrentTimestamp() : job.instant)),
      previous_(trusted(if_still_valid(job.previous.progress.watermark, type_))),
      greatest_(watermark.column().field, previous_) {}

std::optional<std::string> MovingWatermark::trusted(const std::optional<std::string>& watermark) const {
    if (!watermark) return std::nullopt;
    const Datum value = from_stable_text(*watermark, type_);
    return clock_.is_future(value) ? std::nullopt : std::optional(stable_text(clock_.settled(value), type_));
}

void MovingWatermark::note(pg::Row row, int column) {
    if (!row.nulls[column] && clock_.is_future(row.values[column])) {
        has_met_future_ = true;
    } else {
        greatest_.note(row, column);
    }
}

void MovingWatermark::report(Tally& tally) const {
    tally.watermark = trusted(greatest_.text());
    if (!has_met_future_) return;
    tally.warnings.push_back(
        Error(ERRCODE_WARNING,
              format("the source of {} has values of \"{}\" in the future, which do not move the watermark",
                     target_.name, target_.watermark_column))
            .with_hint("Those rows are loaded, and each load reads them again. Check the source's clock, and "
                       "the option time_zone."));
}

pg::Field watermark_field(const Target& target, const TableDesc& desc, const TableDesc& source) {
    const TableDesc unpacked = unpacked_source(target, desc, source);
    return Watermark(target, desc, unpacked, match_source(target, desc, unpacked)).column().field;
}

bool is_earlier(const pg::Field& field, const std::string& left, const std::string& right) {
    const pg::Row values = pg::Row::allocate(2);
    values.set(0, from_stable_text(left, field.type));
    values.set(1, from_stable_text(right, field.type));
    return pg::RowOrder({pg::default_order(0, field)}).compare(values, values.from(1)) < 0;
}

void rewind(const Target& target, const Progress& to, Progress& progress) {
    progress.bookmark_at = std::min(progress.bookmark_at, to.bookmark_at);
    progress.watermark = earlier_watermark(target, progress.watermark, to.watermark);
}

std::string canonical_watermark(const Target& target, const std::string& text) {
    if (target.watermark_column.empty()) {
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE, format("{} has no watermark_column", target.name))
            .with_hint("Give bookmark_at, or register a watermark_column first.");
    }
    const TableDesc desc(target.relation, AccessShareLock);
    const TableDesc source =
        unpacked_source(target, desc, TableDesc(lock_source(target, target.source_name(), "source"), NoLock));
    const Watermark watermark(target, desc, source, match_source(target, desc, source));
    const Oid type = watermark.column().field.type;
    const Datum value = from_stable_text(text, type, target.text.time_zone.c_str());
    if (watermark.clock(GetCurrentTimestamp()).is_future(value)) {
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE, "watermark is in the future")
            .with_hint("Give a past time: loads would skip every row stamped before the watermark.");
    }
    return stable_text(value, type);
}

}  // namespace loadguard
