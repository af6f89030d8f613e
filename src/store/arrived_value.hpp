// Converting a value of a reject's source_row again, as its load did.
#pragma once

#include "source/json_reader.hpp"
#include "table/table_desc.hpp"

namespace loadguard {

class ArrivedValue {
public:
    // The type is that of the reject's note, or empty.
    ArrivedValue(const Target& target, const Column& to, const std::string& type);

    Conversion convert(const JsonbValue& value);

private:
    JsonConverter direct_;
    // Unless it came as text, or its type can no longer be assigned to the column.
    std::optional<Converter> cast_;
    // For the cast, unless that is from jsonb.
    std::optional<JsonConverter> to_own_type_;
};

}  // namespace loadguard
