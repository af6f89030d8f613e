#include "source/json_reader.hpp"

#include "pg/names.hpp"

extern "C" {
#include "utils/typcache.h"
}

namespace loadguard {
namespace {

bool is_json(Oid type) {
    return contains(std::initializer_list<Oid>{JSONOID, JSONBOID}, pg::call(getBaseType, type));
}

std::string input_text(const JsonbValue& value, Oid type);

// As part of an array or a composite.
std::string quoted_text(const JsonbValue& value, Oid type) {
    std::string quoted = "\"";
    for (const char c : is_json(type) ? pg::call(json_text, value) : input_text(value, type)) {
        if (c == '"' || c == '\\') quoted += '\\';
        quoted += c;
    }
    return quoted + '"';
}

std::string array_text(const JsonbValue& array, Oid element_type) {
    pg::call(check_stack_depth);
    const auto element_text = [&](const JsonbValue& element) -> std::string {
        if (element.type == jbvNull) return "NULL";
        const bool is_dimension = is_json_array(element) && !is_json(element_type);
        return is_dimension ? array_text(element, element_type) : quoted_text(element, element_type);
    };
    return "{" + join(strings_of(members_in(array.val.binary.data).values, element_text), ",") + "}";
}

// Nothing unless the object has exactly the type's fields.
std::optional<std::string> composite_text(const JsonbValue& object, Oid type) {
    const JsonMembers members = members_in(object.val.binary.data);
    TupleDesc fields = pg::call(lookup_rowtype_tupdesc_copy, type, -1);
    Strings texts;
    for (int i = 0; i < fields->natts; i++) {
        const FormData_pg_attribute* field = TupleDescAttr(fields, i);
        if (field->attisdropped) continue;
        const auto key = std::find(members.keys.begin(), members.keys.end(), NameStr(field->attname));
        if (key == members.keys.end()) return std::nullopt;
        const JsonbValue& value = members.values[key - members.keys.begin()];
        texts.push_back(value.type == jbvNull ? "" : quoted_text(value, field->atttypid));
    }
    if (texts.size() != members.keys.size()) return std::nullopt;
    return "(" + join(texts, ",") + ")";
}

// As the type's input function takes it.
std::string input_text(const JsonbValue& value, Oid type) {
    if (value.type == jbvString) return {value.val.string.val, static_cast<size_t>(value.val.string.len)};
    const Oid base = pg::call(getBaseType, type);
    if (is_json_array(value)) {
        if (const Oid element_type = pg::call(get_element_type, base)) return array_text(value, element_type);
    } else if (value.type == jbvBinary && pg::call(type_is_rowtype, base)) {
        if (const std::optional<std::string> text = composite_text(value, base)) return *text;
    }
    return pg::call(json_text, value);
}

bool is_cut(std::string_view text) {
    return text.size() >= kCutMark.size() && text.substr(text.size() - kCutMark.size()) == kCutMark;
}

}  // namespace

JsonMembers members_in(JsonbContainer* container) {
    JsonMembers members;
    JsonbIterator* iterator = pg::call(JsonbIteratorInit, container);
    JsonbValue item;
    for (JsonbIteratorToken token;
         (token = pg::call(JsonbIteratorNext, &iterator, &item, true)) != WJB_DONE;) {
        if (token == WJB_KEY) members.keys.emplace_back(item.val.string.val, item.val.string.len);
        if (token == WJB_VALUE || token == WJB_ELEM) members.values.push_back(item);
    }
    return members;
}

JsonMembers members_of(pg::Row jsonb) {
    if (jsonb.nulls[0]) return {};
    JsonbContainer* root = pg::call([&] { return &DatumGetJsonbP(jsonb.values[0])->root; });
    return JsonContainerIsObject(root) ? members_in(root) : JsonMembers{};
}

JsonConverter::JsonConverter(const pg::Field& to, const TextOptions& options)
    : to_(to),
      json_options_{options.date_order, ".", options.time_zone, {}},
      from_string_({to.name, TEXTOID}, to, options),
      from_other_({to.name, TEXTOID}, to, json_options_) {}

Conversion JsonConverter::convert(const JsonbValue& value) {
    if (value.type == jbvNull) return {};
    const std::string text = input_text(value, to_.type);
    if (is_cut(text)) return {0, true, conversion_detail(to_.name, text, "is only the start of the value")};
    return (value.type == jbvString ? from_string_ : from_other_).convert_safely(pg::text_datum(text), false);
}

}  // namespace loadguard
