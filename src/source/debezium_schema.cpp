#include "source/debezium_schema.hpp"

#include <charconv>

namespace loadguard {
namespace {

constexpr LogicalType kNoLogicalType = {"", Logical::None, EpochUnit::Unset, ""};

// By the last part of the name, which Debezium's types share with Kafka Connect's.
constexpr LogicalType kLogicalTypes[] = {
    {"Date", Logical::Date, EpochUnit::Days, "date"},
    {"Timestamp", Logical::Timestamp, EpochUnit::Milliseconds, "timestamp"},
    {"MicroTimestamp", Logical::Timestamp, EpochUnit::Microseconds, "timestamp"},
    {"NanoTimestamp", Logical::Timestamp, EpochUnit::Nanoseconds, "timestamp"},
    {"Time", Logical::Time, EpochUnit::Milliseconds, "time"},
    {"MicroTime", Logical::Time, EpochUnit::Microseconds, "time"},
    {"NanoTime", Logical::Time, EpochUnit::Nanoseconds, "time"},
    {"MicroDuration", Logical::Duration, EpochUnit::Microseconds, "interval"},
    {"NanoDuration", Logical::Duration, EpochUnit::Nanoseconds, "interval"},
    {"ZonedTimestamp", Logical::Zoned, EpochUnit::Unset, "timestamptz"},
    {"ZonedTime", Logical::Zoned, EpochUnit::Unset, "timetz"},
    {"Decimal", Logical::Decimal, EpochUnit::Unset, "numeric"},
    {"VariableScaleDecimal", Logical::Decimal, EpochUnit::Unset, "numeric"},
    {"Bits", Logical::Bits, EpochUnit::Unset, "varbit"},
    {"IsoDate", Logical::None, EpochUnit::Unset, "date"},
    {"IsoTime", Logical::None, EpochUnit::Unset, "time"},
    {"IsoTimestamp", Logical::None, EpochUnit::Unset, "timestamp"},
    {"Interval", Logical::None, EpochUnit::Unset, "interval"},
    {"Json", Logical::None, EpochUnit::Unset, "jsonb"},
    {"Uuid", Logical::None, EpochUnit::Unset, "uuid"},
    {"Point", Logical::None, EpochUnit::Unset, "point"},
};

// The JSON converter writes "float" and "double" for what the manual calls FLOAT32 and FLOAT64.
constexpr std::pair<std::string_view, std::string_view> kLiteralTypes[] = {
    {"int8", "smallint"},   {"int16", "smallint"}, {"int32", "integer"}, {"int64", "bigint"},
    {"float", "real"},      {"float32", "real"},   {"double", "float8"}, {"float64", "float8"},
    {"boolean", "boolean"}, {"string", "text"},    {"bytes", "bytea"},   {"struct", "jsonb"},
    {"map", "jsonb"},
};

}  // namespace

JsonbValue debezium_columns(const JsonbValue& schema) {
    JsonbValue columns = json_null();
    for_each_member(member_of(schema, "fields"), [&](std::string_view, const JsonbValue& part) {
        const std::string_view name = string_in(member_of(part, "field"));
        if ((name == "before" || name == "after") && has_members(member_of(part, "fields"), is_json_array))
            columns = member_of(part, "fields");
    });
    return columns;
}

const LogicalType& logical_type_of(const JsonbValue& description) {
    const std::string_view name = string_in(member_of(description, "name"));
    const std::string_view last_part = name.substr(name.rfind('.') + 1);
    for (const LogicalType& type : kLogicalTypes) {
        if (type.name == last_part) return type;
    }
    return kNoLogicalType;
}

std::optional<int> debezium_parameter(const JsonbValue& description, const char* name) {
    const JsonbValue parameter = member_of(member_of(description, "parameters"), name);
    const std::string_view text = parameter.type == jbvNumeric ? json_text(parameter) : string_in(parameter);
    int value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

bool describes_bytes(const JsonbValue& description) {
    return string_in(member_of(find_member(description, "items").value_or(description), "type")) == "bytes";
}

std::string_view debezium_type_name(const JsonbValue& description) {
    check_stack_depth();
    if (const std::optional<JsonbValue> items = find_member(description, "items")) {
        const std::string_view element = debezium_type_name(*items);
        return element.empty() ? "" : psprintf("%.*s[]", static_cast<int>(element.size()), element.data());
    }
    if (const LogicalType& logical = logical_type_of(description); !logical.name.empty())
        return logical.type_name;
    const std::string_view literal = string_in(member_of(description, "type"));
    for (const auto& [name, type_name] : kLiteralTypes) {
        if (name == literal) return type_name;
    }
    return "";
}

}  // namespace loadguard
