// What the `schema` of a Debezium message says of its columns. Everything here runs inside a gate.
#pragma once

#include "source/epoch.hpp"
#include "source/json_values.hpp"

namespace loadguard {

// The logical types whose values need decoding.
enum class Logical : uint8 { None, Date, Timestamp, Time, Duration, Zoned, Decimal, Bits };

struct LogicalType {
    std::string_view name;
    Logical kind;
    EpochUnit unit;
    // For a new column.
    const char* type_name;
};

// The array of the descriptions of the row's columns, or null. Each has its column's name as "field".
JsonbValue debezium_columns(const JsonbValue& schema);

// These take the description of one column, which is null in a message that has no schema.
const LogicalType& logical_type_of(const JsonbValue& description);
std::optional<int> debezium_parameter(const JsonbValue& description, const char* name);
bool describes_bytes(const JsonbValue& description);
// Empty if it does not tell.
std::string_view debezium_type_name(const JsonbValue& description);

}  // namespace loadguard
