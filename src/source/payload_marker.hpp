// Knowing unchanged_marker, or Debezium's placeholder, in a payload.
#pragma once

#include "source/envelope.hpp"

namespace loadguard {

class PayloadMarker {
public:
    PayloadMarker(const Target& target, PayloadFormat format);

    // A binary value is encoded, and so is the marker in its place. Call inside a gate.
    bool is(const JsonbValue& value, bool is_binary) const {
        return !text_.empty() && matches(value, is_binary);
    }

private:
    bool matches(const JsonbValue& value, bool is_binary) const;
    bool matches_string(std::string_view text, bool is_binary) const;
    bool matches_array(const JsonbValue& array, bool is_binary) const;

    std::string text_;
    Strings encoded_;
    // Whether it could be the text of a JSON number.
    bool is_number_ = false;
    // Whether it also takes Debezium's forms for hstore and for arrays of integers and UUIDs.
    bool is_placeholder_ = false;
    std::string as_hstore_, as_uuid_;
};

}  // namespace loadguard
