// Reading the members of a JSON object, such as a reject's source_row, as the values of columns.
#pragma once

#include "source/converter.hpp"
#include "source/json_values.hpp"

namespace loadguard {

// Ends a string of which source_row has only the start.
constexpr std::string_view kCutMark = " [cut: too large for source_row]";

struct JsonMembers {
    Strings keys;
    std::vector<JsonbValue> values;
};

// An array's have no keys.
JsonMembers members_in(JsonbContainer* container);
// Of the first value of a row. Empty unless that is an object.
JsonMembers members_of(pg::Row jsonb);

// A string is read as a source's text is. Numbers, arrays and objects mean what to_jsonb() means by them.
class JsonConverter {
public:
    JsonConverter(const pg::Field& to, const TextOptions& options);
    JsonConverter(const JsonConverter&) = delete;
    JsonConverter& operator=(const JsonConverter&) = delete;

    Conversion convert(const JsonbValue& value);

private:
    pg::Field to_;
    TextOptions json_options_;
    Converter from_string_, from_other_;
};

}  // namespace loadguard
