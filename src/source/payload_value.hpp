// Converting one value of a payload for its column, by the encodings of its format.
#pragma once

#include "source/debezium_value.hpp"
#include "source/envelope.hpp"
#include "source/json_reader.hpp"

namespace loadguard {

// A column's value as a payload has it.
struct PayloadValue {
    JsonbValue json;
    // What the payload says of the column, or null: wal2json's entry for it, or its part of Debezium's
    // schema.
    JsonbValue description;
    // For a time in the envelope, whose unit the format fixes.
    EpochUnit unit = EpochUnit::Unset;
};

// The name of a type for a new column, or nothing if the value does not tell. Call inside a gate.
std::string_view type_name_for(PayloadFormat format, const PayloadValue& value);

class PayloadConverter {
public:
    PayloadConverter(PayloadFormat format, const PayloadField& field, const TextOptions& options);

    bool is_binary(const PayloadValue& value) const;
    // Under the conditions of Converter::convert().
    Parsed convert(const PayloadValue& value);

private:
    JsonbValue from_row(const JsonbValue& json) const;
    JsonbValue from_wal2json(const PayloadValue& value) const;

    PayloadFormat format_;
    Oid base_type_, scalar_type_;
    TextOptions options_;
    JsonConverter converter_;
    std::optional<DebeziumDecoder> debezium_;
};

}  // namespace loadguard
