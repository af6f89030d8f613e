// Looking inside jsonb values without copying them. Everything here runs inside a gate.
#pragma once

#include "pg/util.hpp"

extern "C" {
#include "utils/jsonb.h"
}

namespace loadguard {

inline bool is_json_array(const JsonbValue& value) {
    return value.type == jbvBinary && JsonContainerIsArray(value.val.binary.data);
}

inline bool is_json_object(const JsonbValue& value) {
    return value.type == jbvBinary && JsonContainerIsObject(value.val.binary.data);
}

inline int json_size(const JsonbValue& container) { return JsonContainerSize(container.val.binary.data); }

inline bool has_members(const JsonbValue& value, bool (*is_kind)(const JsonbValue&)) {
    return is_kind(value) && json_size(value) > 0;
}

inline JsonbValue json_null() {
    JsonbValue value{};
    value.type = jbvNull;
    return value;
}

// It points at the text.
inline JsonbValue json_string(std::string_view text) {
    JsonbValue value{};
    value.type = jbvString;
    value.val.string = {static_cast<int>(text.size()), const_cast<char*>(text.data())};
    return value;
}

// Empty unless it is a string.
inline std::string_view string_in(const JsonbValue& value) {
    return value.type == jbvString ? std::string_view(value.val.string.val, value.val.string.len) : "";
}

// Nothing unless the value is an object that has the key.
inline std::optional<JsonbValue> find_member(const JsonbValue& object, std::string_view key) {
    JsonbValue value;
    if (!is_json_object(object) ||
        getKeyJsonValueFromContainer(object.val.binary.data, key.data(), static_cast<int>(key.size()),
                                     &value) == nullptr)
        return std::nullopt;
    return value;
}

// Likewise, with null for nothing.
inline JsonbValue member_of(const JsonbValue& object, std::string_view key) {
    return find_member(object, key).value_or(json_null());
}

// Calls visit(key, value) for each member of an object, or with empty keys for each element of an array.
template <typename F>
void for_each_member(const JsonbValue& container, const F& visit) {
    if (container.type != jbvBinary) return;
    JsonbIterator* iterator = JsonbIteratorInit(container.val.binary.data);
    std::string_view key;
    JsonbValue item;
    for (JsonbIteratorToken token; (token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE;) {
        if (token == WJB_KEY) key = string_in(item);
        if (token == WJB_VALUE || token == WJB_ELEM) visit(key, item);
    }
}

inline char* json_text(JsonbValue value) {
    return JsonbToCString(nullptr, &JsonbValueToJsonb(&value)->root, 0);
}

// Nothing unless it is a number that a bigint holds exactly.
std::optional<int64> integer_in(const JsonbValue& value);

// Of a jsonb, json or text datum. Raises if it is not valid as jsonb. Blank text is null.
JsonbValue json_root(Datum document, Oid type);

}  // namespace loadguard
