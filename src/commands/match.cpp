#include "commands/match.hpp"

#include "pg/names.hpp"
#include "source/json_reader.hpp"

namespace loadguard {
namespace {

Datum value_for(const Target& target, const Column& column, JsonbValue given, const char* argument) {
    // To a JSON column a string is a value, not the text of one.
    if (given.type == jbvString && (column.base_type == JSONOID || column.base_type == JSONBOID)) {
        char* text = pg::call([&] { return JsonbToCString(nullptr, &JsonbValueToJsonb(&given)->root, 0); });
        given.val.string = {static_cast<int>(strlen(text)), text};
    }
    // Without a modifier, which would round or cut a value into that of another row.
    const Conversion result = JsonConverter({column.name, column.base_type}, target.text).convert(given);
    if (result.flaw) {
        throw Error(ERRCODE_INVALID_TEXT_REPRESENTATION,
                    format("invalid input in {} for {}", argument, *result.flaw))
            .with_hint("Strings are read by the table's text options, as a source's are.");
    }
    if (!result.is_null) return result.value;
    throw Error(ERRCODE_NULL_VALUE_NOT_ALLOWED, format("{} is null for column \"{}\"", argument, column.name))
        .with_hint("Give a value for each column that it names.");
}

}  // namespace

Match::Match(const Target& target, const TableDesc& desc, const std::string& object, const char* argument)
    : desc_(desc) {
    const pg::Row jsonb = pg::Row::allocate(1);
    jsonb.set(0, pg::call([&] { return DirectFunctionCall1(jsonb_in, CStringGetDatum(object.c_str())); }));
    const JsonMembers given = members_of(jsonb);
    read_columns(given.keys, argument);
    const Positions key = desc.positions_of(target.key);
    is_key_ = std::is_permutation(key.begin(), key.end(), columns_.begin(), columns_.end());
    if (is_key_) columns_ = key;

    pg::as_role(desc.owner, [&] {
        for (const int position : columns_) {
            const Column& column = desc.columns[position];
            const auto member =
                std::find(given.keys.begin(), given.keys.end(), column.name) - given.keys.begin();
            params_.emplace_back(column.base_type, value_for(target, column, given.values[member], argument),
                                 false);
        }
    });
}

void Match::read_columns(const Strings& names, const char* argument) {
    for (const std::string& name : names) {
        columns_.push_back(desc_.find(name));
        if (columns_.back() >= 0) continue;
        throw Error(ERRCODE_UNDEFINED_COLUMN,
                    format("{} names column \"{}\", which {} does not have", argument, name, desc_.name))
            .with_hint(format("Its columns are: {}.", join(desc_.names())));
    }
    if (!columns_.empty()) return;
    throw Error(ERRCODE_INVALID_PARAMETER_VALUE,
                format("{} must be a JSON object that names at least one column", argument))
        .with_hint(format(R"(For example: '{"{}": ...}'.)", desc_.columns.front().name));
}

std::string Match::condition(const std::string& alias) const {
    Strings tests;
    for (const int position : columns_) {
        const Column& column = desc_.columns[position];
        tests.push_back(equals_sql(column, format("{}.{}", alias, pg::quote_name(column.name)),
                                   format("${}", tests.size() + 1)));
    }
    return join(tests, " AND ");
}

}  // namespace loadguard
