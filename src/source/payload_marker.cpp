#include "source/payload_marker.hpp"

#include "pg/names.hpp"
#include "pg/varlena.hpp"

extern "C" {
#include "utils/json.h"
}

namespace loadguard {
namespace {

constexpr const char* kDebeziumPlaceholder = "__debezium_unavailable_value";

// The function is binary_encode or binary_decode.
std::string recoded(PGFunction function, const std::string& bytes, const char* encoding) {
    const Datum input = pg::text_datum(bytes), name = pg::text_datum(encoding);
    return std::string(pg::call([&] { return pg::bytes_of(DirectFunctionCall2(function, input, name)); }));
}

// In each of Debezium's binary handling modes, and as the server and wal2json write it.
Strings encodings_of(const std::string& bytes) {
    std::string base64 = recoded(binary_encode, bytes, "base64");
    base64.erase(std::remove(base64.begin(), base64.end(), '\n'), base64.end());
    std::string url_safe = base64;
    std::replace(url_safe.begin(), url_safe.end(), '+', '-');
    std::replace(url_safe.begin(), url_safe.end(), '/', '_');
    const std::string hex = recoded(binary_encode, bytes, "hex");
    return {base64, url_safe, hex, "\\x" + hex};
}

// A version 3 UUID, in no namespace.
std::string uuid_named(const std::string& bytes) {
    const Datum input = pg::text_datum(bytes);
    std::string uuid(pg::call([&] { return pg::bytes_of(DirectFunctionCall1(md5_bytea, input)); }));
    uuid[12] = '3';
    uuid[16] = "89ab"[std::string_view("0123456789abcdef").find(uuid[16]) % 4];
    for (const int dash : {20, 16, 12, 8}) uuid.insert(dash, "-");
    return uuid;
}

std::string object_of_one_pair(const std::string& text) {
    const char* quoted = pg::call([&] {
        StringInfo json = makeStringInfo();
        escape_json(json, text.c_str());
        return json->data;
    });
    return format("{}{}:{}{}", "{", quoted, quoted, "}");
}

}  // namespace

PayloadMarker::PayloadMarker(const Target& target, PayloadFormat format) : text_(target.unchanged_marker) {
    if (format == PayloadFormat::Debezium) {
        if (text_.empty()) text_ = kDebeziumPlaceholder;
        if (text_.rfind("hex:", 0) == 0) text_ = recoded(binary_decode, text_.substr(4), "hex");
    }
    if (text_.empty()) return;
    encoded_ = encodings_of(text_);
    is_number_ = text_.find_first_not_of("-.0123456789") == std::string::npos;
    is_placeholder_ = format == PayloadFormat::Debezium || text_ == kDebeziumPlaceholder;
    if (!is_placeholder_) return;
    as_hstore_ = object_of_one_pair(text_);
    // A server in FIPS mode has no MD5.
    pg::attempt([&] { as_uuid_ = uuid_named(text_); });
}

bool PayloadMarker::matches(const JsonbValue& value, bool is_binary) const {
    if (value.type == jbvString) return matches_string(string_in(value), is_binary);
    if (value.type == jbvNumeric) return is_number_ && text_ == json_text(value);
    if (is_json_array(value)) return matches_array(value, is_binary);
    return is_placeholder_ && is_json_object(value) && json_size(value) == 1 &&
           string_in(member_of(value, text_)) == text_;
}

bool PayloadMarker::matches_string(std::string_view text, bool is_binary) const {
    return text == text_ || (is_binary && contains(encoded_, text)) ||
           (is_placeholder_ && text == as_hstore_);
}

bool PayloadMarker::matches_array(const JsonbValue& array, bool is_binary) const {
    if (json_size(array) == 1) {
        const std::string_view only = string_in(*getIthJsonbValueFromContainer(array.val.binary.data, 0));
        if (!only.empty()) return matches_string(only, is_binary) || only == as_uuid_;
    }
    if (!is_placeholder_ || json_size(array) != count_of(text_)) return false;
    size_t equal = 0, next = 0;
    for_each_member(array, [&](std::string_view, const JsonbValue& element) {
        if (integer_in(element) == static_cast<signed char>(text_[next++])) equal++;
    });
    return equal == text_.size();
}

}  // namespace loadguard
