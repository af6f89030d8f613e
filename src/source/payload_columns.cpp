#include "source/payload_columns.hpp"

#include "source/matching.hpp"
#include "source/rounding.hpp"

extern "C" {
#include "parser/parse_type.h"
}

namespace loadguard {
namespace {

// Text for a type that only the source's database has.
pg::Field type_named(const std::string& name) {
    pg::Field field;
    const auto parse = [&] {
        pg::call([&] { parseTypeString(name.c_str(), &field.type, &field.typmod, {}); });
    };
    if (pg::attempt(parse) || pg::call(get_typtype, field.type) == TYPTYPE_PSEUDO) return {"", TEXTOID};
    return field;
}

pg::Field common_type(const pg::Field& one, const pg::Field& other) {
    if (one.type == other.type) return {"", one.type, one.typmod == other.typmod ? one.typmod : -1};
    return {"", is_numeric_type(one.type) && is_numeric_type(other.type) ? Oid{NUMERICOID} : Oid{TEXTOID}};
}

}  // namespace

std::string_view type_name_for(const JsonbValue& value) {
    if (value.type == jbvNull) return "";
    if (value.type == jbvString) return "text";
    return value.type == jbvNumeric ? "numeric" : value.type == jbvBool ? "boolean" : "jsonb";
}

void NewColumns::note(std::string_view key, std::string_view type_name) {
    constexpr size_t kMostTypes = 16;
    std::string form = loose_form(key);
    if (form.empty()) form = key;
    auto known = name_of_form_.find(form);
    if (known == name_of_form_.end()) {
        // No table could take more.
        if (names_.size() > MaxHeapAttributeNumber) return;
        known = name_of_form_.emplace(form, count_of(names_)).first;
        names_.emplace_back(key);
        type_names_.emplace_back();
    }
    Strings& types = type_names_[known->second];
    if (type_name.empty() || contains(types, type_name)) return;
    if (types.size() <= kMostTypes) types.emplace_back(types.size() < kMostTypes ? type_name : "text");
}

pg::Fields NewColumns::fields() const {
    pg::Fields fields;
    for (int name = 0; name < count_of(names_); name++) {
        const Strings& types = type_names_[name];
        pg::Field field = type_named(types.empty() ? "text" : types[0]);
        for (size_t i = 1; i < types.size(); i++) field = common_type(field, type_named(types[i]));
        fields.push_back({names_[name], field.type, field.typmod, pg::call(get_typcollation, field.type)});
    }
    return fields;
}

}  // namespace loadguard
