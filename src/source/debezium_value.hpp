// Undoing Debezium's encodings: counts for times, base64 for bytes and decimals, and structures.
#pragma once

#include "source/debezium_schema.hpp"

namespace loadguard {

// A plain JSON number or a string as the server would write it, or else the problem, as Parsed has it.
struct Decoded {
    JsonbValue json;
    const char* problem = nullptr;
};

// Without a schema, the column's type tells what it can.
class DebeziumDecoder {
public:
    DebeziumDecoder(const pg::Field& to, const TextOptions& options);

    // Call inside a gate, under pg::with_fixed_formats(). A bad value is refused, or raises an error.
    Decoded decode(const JsonbValue& value, const JsonbValue& description) const;
    // Likewise for a numeric that counts from 1970. If no unit is given, that of epoch_unit counts.
    Decoded decode_datetime(Datum count, EpochUnit described) const;

private:
    Decoded decode_array(const JsonbValue& array, const JsonbValue& items) const;
    Decoded decode_scalar(const JsonbValue& value, const JsonbValue& description) const;
    Decoded decode_number(const JsonbValue& number, const LogicalType& logical) const;
    Decoded decode_time(Datum count, Logical kind, EpochUnit unit) const;
    Decoded decode_string(const JsonbValue& string, const JsonbValue& description) const;
    Decoded decode_object(const JsonbValue& object, const JsonbValue& description) const;

    // Of the column, or of its elements.
    Oid type_;
    int32 typmod_;
    bool is_array_, is_text_, is_hstore_;
    EpochUnit epoch_unit_;
    bool must_be_exact_;
};

}  // namespace loadguard
