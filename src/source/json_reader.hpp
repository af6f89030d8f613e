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
// JSON has no types to compare, so a value that must be exact is read as under on_rounding.
TextOptions options_for(const pg::Field& to, bool must_be_exact, TextOptions options);

class JsonConverter {
public:
    JsonConverter(const pg::Field& to, const TextOptions& options, Spelling spelling = Spelling::People);
    JsonConverter(const JsonConverter&) = delete;
    JsonConverter& operator=(const JsonConverter&) = delete;

    // Of a member of source_row. Costs a subtransaction.
    Conversion convert(const JsonbValue& value);
    // Under the conditions of Converter::convert().
    Parsed read(const JsonbValue& value);

private:
    Parsed read_number(const JsonbValue& value);
    Parsed read_container(const JsonbValue& value);

    pg::Field to_;
    Oid base_type_, scalar_type_;
    // The converters point at these.
    TextOptions options_, json_options_;
    Converter from_string_, from_other_;
    // For the types that take a number without its text: from bigint for integers, and else from numeric.
    std::optional<Converter> from_number_;
};

// A string's content, or any other value as JSON.
std::string plain_text_of(const JsonbValue& value);

}  // namespace loadguard
