#include "source/debezium_value.hpp"

#include "pg/numeric.hpp"
#include "pg/varlena.hpp"
#include "source/rounding.hpp"
#include "source/text_parser.hpp"

extern "C" {
#include "utils/date.h"
#include "utils/numeric.h"
#include "utils/pg_lsn.h"
}

namespace loadguard {
namespace {

Decoded as_text(const char* text) { return {json_string(text)}; }

Decoded as_printed(PGFunction output, Datum value) {
    return as_text(DatumGetCString(DirectFunctionCall1(output, value)));
}

Decoded undecodable(const char* problem) { return {json_null(), problem}; }

// The connector passes on the JDBC driver's stand-ins, scaled or cut to fit the field.
const char* infinity_of(std::optional<int64> count, bool is_date) {
    constexpr int64 kLast = 9223372036825200000, kFirst = -9223372036832400000;
    constexpr int64 kLastDay = -2147472692, kFirstDay = -2147472691;
    if (is_date) return count == kLastDay ? "infinity" : count == kFirstDay ? "-infinity" : nullptr;
    if (count == kLast || count == kLast / 1000 || count == PG_INT64_MAX) return "infinity";
    return count == kFirst || count == kFirst / 1000 || count == PG_INT64_MIN ? "-infinity" : nullptr;
}

// In either alphabet.
Datum from_base64(std::string_view text) {
    char* plain = pnstrdup(text.data(), text.size());
    std::replace(plain, plain + text.size(), '-', '+');
    std::replace(plain, plain + text.size(), '_', '/');
    return DirectFunctionCall2(binary_decode, CStringGetTextDatum(plain), CStringGetTextDatum("base64"));
}

// The digits are an integer in two's complement, most significant byte first.
Decoded decode_decimal(std::string_view base64, std::optional<int64> scale) {
    const std::string_view bytes = pg::bytes_of(from_base64(base64));
    if (bytes.empty() || !scale) return undecodable("is not a decimal with digits and a scale");
    const auto numeric = [](int64 value) { return NumericGetDatum(int64_to_numeric(value)); };
    const Datum radix = numeric(256);
    Datum digits = numeric(static_cast<signed char>(bytes[0]));
    for (const char byte : bytes.substr(1)) {
        const Datum shifted = DirectFunctionCall2(numeric_mul, digits, radix);
        pfree(DatumGetPointer(digits));
        digits = DirectFunctionCall2(numeric_add, shifted, numeric(static_cast<unsigned char>(byte)));
        pfree(DatumGetPointer(shifted));
        CHECK_FOR_INTERRUPTS();
    }
    const char* text = psprintf("%se%lld", DatumGetCString(DirectFunctionCall1(numeric_out, digits)),
                                static_cast<long long>(-std::max<int64>(*scale, PG_INT32_MIN)));
    Decoded number{};
    number.json.type = jbvNumeric;
    number.json.val.numeric = DatumGetNumeric(DirectFunctionCall3(
        numeric_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
    return number;
}

// The last bit comes first. Without a length, leading zeros cannot be told from padding.
Decoded decode_bits(std::string_view base64, int length) {
    const std::string_view bytes = pg::bytes_of(from_base64(base64));
    const auto is_set = [&](int64 bit) {
        return bit / 8 < count_of(bytes) && (bytes[bit / 8] >> bit % 8 & 1) != 0;
    };
    int64 used = int64{count_of(bytes)} * 8;
    while (used > 0 && !is_set(used - 1)) used--;
    StringInfo bits = makeStringInfo();
    for (int64 bit = std::max<int64>(used, length) - 1; bit >= 0; bit--)
        appendStringInfoChar(bits, is_set(bit) ? '1' : '0');
    return as_text(bits->data);
}

// As an element of an array or an hstore.
void append_element(StringInfo out, const JsonbValue& value) {
    if (value.type == jbvNull) return appendStringInfoString(out, "NULL");
    appendStringInfoChar(out, '"');
    for (const char c : value.type == jbvString ? string_in(value) : json_text(value)) {
        if (c == '"' || c == '\\') appendStringInfoChar(out, '\\');
        appendStringInfoChar(out, c);
    }
    appendStringInfoChar(out, '"');
}

Decoded decode_hstore(const JsonbValue& object) {
    if (!is_json_object(object)) return undecodable("is not a JSON object, as Debezium sends an hstore");
    StringInfo pairs = makeStringInfo();
    for_each_member(object, [&](std::string_view key, const JsonbValue& value) {
        if (pairs->len > 0) appendStringInfoChar(pairs, ',');
        append_element(pairs, json_string(key));
        appendStringInfoString(pairs, "=>");
        append_element(pairs, value);
    });
    return as_text(pairs->data);
}

Decoded decode_number_string(const JsonbValue& string, bool is_described) {
    const std::string_view text = string_in(string);
    if (text == "POSITIVE_INFINITY") return as_text("Infinity");
    if (text == "NEGATIVE_INFINITY") return as_text("-Infinity");
    const bool is_base64 = !is_described && !text.empty() && text.size() % 4 == 0 &&
                           parse_number(text, '.', NUMERICOID, -1).problem() != nullptr;
    if (!is_base64) return {string};
    return undecodable(
        "is not a number: a base64 decimal needs the message's schema, or set "
        "decimal.handling.mode to string");
}

Decoded decode_bytes(std::string_view text, const JsonbValue& description) {
    const bool may_be_hex = string_in(member_of(description, "type")) == "string" && !text.empty() &&
                            text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
    if (may_be_hex) return undecodable("could be hex or base64: leave binary.handling.mode at bytes");
    return as_printed(byteaout, from_base64(text));
}

bool is_hstore(Oid type) {
    return pg::call([&] {
        Oid input = InvalidOid, parameter = InvalidOid;
        getTypeInputInfo(type, &input, &parameter);
        return strcmp(get_func_name(input), "hstore_in") == 0;
    });
}

}  // namespace

DebeziumDecoder::DebeziumDecoder(const pg::Field& to, const TextOptions& options)
    : type_(scalar_type_of(to.type)),
      typmod_(to.typmod),
      is_array_(pg::call(getBaseTypeAndTypmod, to.type, &typmod_) != type_),
      is_text_(is_text_type(type_)),
      is_hstore_(is_hstore(type_)),
      epoch_unit_(is_temporal_type(type_) ? epoch_unit_of(options, {to.name}, type_) : EpochUnit::Unset),
      must_be_exact_(options.on_rounding == "reject") {}

Decoded DebeziumDecoder::decode(const JsonbValue& value, const JsonbValue& description) const {
    if (!is_array_) return decode_scalar(value, description);
    return is_json_array(value) ? decode_array(value, member_of(description, "items")) : Decoded{value};
}

Decoded DebeziumDecoder::decode_array(const JsonbValue& array, const JsonbValue& items) const {
    check_stack_depth();
    StringInfo elements = makeStringInfo();
    const char* problem = nullptr;
    for_each_member(array, [&](std::string_view, const JsonbValue& element) {
        const bool is_dimension = is_json_array(element);
        const Decoded decoded = is_dimension
                                    ? decode_array(element, find_member(items, "items").value_or(items))
                                    : decode_scalar(element, items);
        if (decoded.problem != nullptr) return void(problem = decoded.problem);
        if (elements->len > 0) appendStringInfoChar(elements, ',');
        is_dimension ? appendStringInfoString(elements, decoded.json.val.string.val)
                     : append_element(elements, decoded.json);
    });
    return problem != nullptr ? undecodable(problem) : as_text(psprintf("{%s}", elements->data));
}

Decoded DebeziumDecoder::decode_scalar(const JsonbValue& value, const JsonbValue& description) const {
    if (value.type == jbvNumeric) return decode_number(value, logical_type_of(description));
    if (value.type == jbvString) return decode_string(value, description);
    if (is_json_object(value)) return decode_object(value, description);
    if (value.type == jbvBool && (type_ == BITOID || type_ == VARBITOID))
        return as_text(value.val.boolean ? "1" : "0");
    return {value};
}

Decoded DebeziumDecoder::decode_number(const JsonbValue& number, const LogicalType& logical) const {
    const Datum count = PointerGetDatum(number.val.numeric);
    if (type_ == PG_LSNOID) return as_printed(pg_lsn_out, DirectFunctionCall1(numeric_pg_lsn, count));
    if (!is_temporal_type(type_) && !is_text_) return {number};
    if (logical.kind == Logical::Time || logical.kind == Logical::Duration)
        return decode_time(count, logical.kind, logical.unit);
    if (logical.unit != EpochUnit::Unset || is_date_or_timestamp(type_))
        return decode_datetime(count, logical.unit);
    if (type_ == INTERVALOID) return decode_time(count, Logical::Duration, EpochUnit::Microseconds);
    return is_text_ ? Decoded{number} : decode_time(count, Logical::Time, epoch_unit_);
}

Decoded DebeziumDecoder::decode_datetime(Datum count, EpochUnit described) const {
    const bool is_date = described == EpochUnit::Unset ? type_ == DATEOID : described == EpochUnit::Days;
    if (const char* infinity = infinity_of(pg::as_integer(pg::read_numeric(pg::bytes_of(count))), is_date))
        return as_text(infinity);
    const Parsed time = described == EpochUnit::Unset ? time_by_option(count, epoch_unit_, must_be_exact_)
                                                      : time_since_1970(count, described, must_be_exact_);
    if (time.problem() != nullptr) return undecodable(time.problem());
    return as_printed(is_date                   ? date_out
                      : type_ == TIMESTAMPTZOID ? timestamptz_out
                                                : timestamp_out,
                      time.value());
}

Decoded DebeziumDecoder::decode_time(Datum count, Logical kind, EpochUnit unit) const {
    if (unit == EpochUnit::Unset)
        return undecodable("is not a time: if it counts from midnight, set epoch_unit");
    const Parsed microseconds = count_microseconds(count, unit, must_be_exact_);
    if (microseconds.problem() != nullptr) return undecodable(microseconds.problem());
    // MySQL's TIME can be negative or longer than a day, and then only an interval takes it.
    Interval span{DatumGetInt64(microseconds.value()), 0, 0};
    if (kind == Logical::Time && type_ == TIMEOID && (span.time < 0 || span.time > USECS_PER_DAY))
        return undecodable("is not a time of day");
    return as_printed(interval_out, IntervalPGetDatum(&span));
}

Decoded DebeziumDecoder::decode_string(const JsonbValue& string, const JsonbValue& description) const {
    const std::string_view text = string_in(string);
    const Logical kind = logical_type_of(description).kind;
    if (kind == Logical::Decimal) return decode_decimal(text, debezium_parameter(description, "scale"));
    if (type_ == BITOID || type_ == VARBITOID || (kind == Logical::Bits && is_text_)) {
        if (kind != Logical::Bits && description.type != jbvNull) return {string};
        return decode_bits(text, type_ == BITOID ? typmod_ : 0);
    }
    if (type_ == BYTEAOID || describes_bytes(description)) return decode_bytes(text, description);
    if (is_hstore_)
        return decode_hstore(json_root(CStringGetTextDatum(pnstrdup(text.data(), text.size())), TEXTOID));
    if (is_numeric_type(type_)) return decode_number_string(string, description.type != jbvNull);
    // With time.precision.mode isostring, a value that has no zone is given that of UTC.
    const bool has_no_zone = type_ == DATEOID || type_ == TIMESTAMPOID || type_ == TIMEOID;
    if (has_no_zone && kind != Logical::Zoned && !text.empty() && text.back() == 'Z')
        return {json_string(text.substr(0, text.size() - 1))};
    return {string};
}

Decoded DebeziumDecoder::decode_object(const JsonbValue& object, const JsonbValue& description) const {
    if (is_hstore_) return decode_hstore(object);
    if (is_numeric_type(type_) || type_ == MONEYOID || logical_type_of(description).kind == Logical::Decimal)
        return decode_decimal(string_in(member_of(object, "value")), integer_in(member_of(object, "scale")));
    if (is_temporal_type(type_)) return undecodable("is a structure: choose another time.precision.mode");
    if (type_ != POINTOID) return {object};
    return as_text(psprintf("(%s,%s)", json_text(member_of(object, "x")), json_text(member_of(object, "y"))));
}

}  // namespace loadguard
