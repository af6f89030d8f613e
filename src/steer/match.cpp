#include "steer/match.hpp"

#include "pg/names.hpp"
#include "pg/query.hpp"

namespace loadguard {

Match::Match(const Target& target, const Shape& shape, const std::string& object, const char* argument)
    : shape_(shape) {
    const pg::Param given(
        JSONBOID, pg::call([&] { return DirectFunctionCall1(jsonb_in, CStringGetDatum(object.c_str())); }),
        false);
    read_columns(given, argument);
    const Positions key = shape.positions_of(target.key);
    is_key_ = std::is_permutation(key.begin(), key.end(), columns_.begin(), columns_.end());
    if (is_key_) columns_ = key;

    // Without modifiers, which would round or cut a value into that of another row.
    pg::Fields fields;
    for (const int column : columns_)
        fields.push_back({shape.columns[column].name, shape.columns[column].base_type});
    const Strings definitions = strings_of(fields, [](const pg::Field& field) {
        return format("{} {}", pg::quote_name(field.name), pg::type_sql(field.type, -1));
    });
    pg::KeptRow values(pg::describe(fields));
    pg::Query read(format("SELECT * FROM jsonb_to_record($1) AS given ({})", join(definitions)), {given});
    pg::as_role(shape.owner, [&] {
        pg::with_fixed_formats(target.text.time_zone.c_str(),
                               [&] { read.for_each([&](pg::Row row) { values.keep(row); }); });
    });
    for (int i = 0; i < count_of(fields); i++) {
        if (values.row().nulls[i]) {
            throw Error(ERRCODE_NULL_VALUE_NOT_ALLOWED,
                        format("{} is null for column \"{}\"", argument, fields[i].name))
                .with_hint("Give a value for each column that it names.");
        }
        params_.emplace_back(fields[i].type, values.row().values[i], false);
    }
}

void Match::read_columns(const pg::Param& object, const char* argument) {
    pg::Query("SELECT jsonb_object_keys($1) WHERE jsonb_typeof($1) = 'object'", {object})
        .for_each([&](pg::Row row) {
            columns_.push_back(shape_.find(row.as_text(0)));
            if (columns_.back() >= 0) return;
            throw Error(ERRCODE_UNDEFINED_COLUMN, format("{} names column \"{}\", which {} does not have",
                                                         argument, row.as_text(0), shape_.name))
                .with_hint(format("Its columns are: {}.", join(shape_.names())));
        });
    if (!columns_.empty()) return;
    throw Error(ERRCODE_INVALID_PARAMETER_VALUE,
                format("{} must be a JSON object that names at least one column", argument))
        .with_hint(format(R"(For example: '{"{}": ...}'.)", shape_.columns.front().name));
}

std::string Match::condition(const std::string& alias) const {
    Strings tests;
    for (const int position : columns_) {
        const Column& column = shape_.columns[position];
        tests.push_back(equals_sql(column, format("{}.{}", alias, pg::quote_name(column.name)),
                                   format("${}", tests.size() + 1)));
    }
    return join(tests, " AND ");
}

}  // namespace loadguard
