#include "source/json_reader.hpp"

#include "pg/names.hpp"
#include "source/rounding.hpp"

extern "C" {
#include "utils/datum.h"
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

bool has_numbers(const JsonbValue& value) {
    check_stack_depth();
    bool found = value.type == jbvNumeric;
    for_each_member(value, [&](std::string_view, const JsonbValue& member) { found |= has_numbers(member); });
    return found;
}

// JSON has one way to write a number, and one word for NULL.
TextOptions without_local_habits(TextOptions options) {
    options.decimal_mark = ".";
    options.null_strings.clear();
    return options;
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

TextOptions options_for(const pg::Field& to, bool must_be_exact, TextOptions options) {
    // No wider column could keep nanoseconds, so those are left to the option.
    int32 typmod = to.typmod;
    const Oid type = pg::call(getBaseTypeAndTypmod, to.type, &typmod);
    const bool is_widest = typmod < 0 && is_temporal_type(scalar_type_of(type));
    if (must_be_exact && !is_widest) options.on_rounding = "reject";
    return options;
}

JsonConverter::JsonConverter(const pg::Field& to, const TextOptions& options, Spelling spelling)
    : to_(to),
      base_type_(pg::call(getBaseType, to.type)),
      scalar_type_(scalar_type_of(to.type)),
      options_(options),
      json_options_(without_local_habits(options)),
      from_string_({to.name, TEXTOID}, to, options_, spelling),
      from_other_({to.name, TEXTOID}, to, json_options_) {
    if (is_integer_type(base_type_)) from_number_.emplace(pg::Field{to.name, INT8OID}, to, options_);
    if (base_type_ == NUMERICOID || is_date_or_timestamp(base_type_))
        from_number_.emplace(pg::Field{to.name, NUMERICOID}, to, options_);
}

Conversion JsonConverter::convert(const JsonbValue& value) {
    if (value.type == jbvNull) return {};
    const std::string text = input_text(value, to_.type);
    if (is_cut(text)) return {0, true, conversion_detail(to_.name, text, "is only the start of the value")};
    return convert_in_subtransaction(
        to_.name, json_options_.time_zone, [&] { return read(value); }, [&] { return std::string(text); });
}

Parsed JsonConverter::read(const JsonbValue& value) {
    switch (value.type) {
        case jbvString:
            return from_string_.convert_text(string_in(value));
        case jbvNumeric:
            return read_number(value);
        case jbvBool:
            return from_other_.convert_text(value.val.boolean ? "true" : "false");
        case jbvNull:
            return from_other_.convert(0, true);
        default:
            return read_container(value);
    }
}

Parsed JsonConverter::read_number(const JsonbValue& value) {
    const Datum number = PointerGetDatum(value.val.numeric);
    if (is_integer_type(base_type_)) {
        if (const std::optional<int64> whole = integer_in(value))
            return from_number_->convert(Int64GetDatum(*whole), false);
    } else if (from_number_) {
        return from_number_->convert(datumCopy(number, false, -1), false);
    }
    return from_other_.convert_text(DatumGetCString(DirectFunctionCall1(numeric_out, number)));
}

// The server's parser of times passes over brackets, and finds a date in many a number.
Parsed JsonConverter::read_container(const JsonbValue& value) {
    if (is_temporal_type(base_type_)) return Parsed::refused("is not a single value");
    if (is_date_or_timestamp(scalar_type_) && has_numbers(value))
        return Parsed::refused("has numbers in an array of dates or times");
    const Datum text = pg::text_datum(input_text(value, to_.type));
    return from_other_.convert(text, false);
}

std::string plain_text_of(const JsonbValue& value) {
    return value.type == jbvString ? std::string(string_in(value)) : pg::call(json_text, value);
}

}  // namespace loadguard
