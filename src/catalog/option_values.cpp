#include "catalog/option_values.hpp"

#include "pg/names.hpp"

namespace loadguard {

std::vector<OptionValue> read_option_values(const Target& target) {
    std::vector<OptionValue> options;
    Strings texts;
    const auto describe = [&](pg::Row row) {
        options.push_back({row.as_text(0), row.as_oid(1), std::nullopt, std::nullopt});
        texts.push_back(format("{}::text, ({})::text", pg::quote_name(row.as_text(0)),
                               row.optional_text(2).value_or("NULL")));
    };
    const auto read = [&](pg::Row row) {
        int column = 0;
        for (OptionValue& option : options) {
            option.value = row.optional_text(column++);
            option.default_value = row.optional_text(column++);
        }
    };
    pg::with_fixed_formats("UTC", [&] {
        pg::catalog(
            "SELECT attname::text, atttypid, pg_get_expr(adbin, adrelid)"
            " FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)"
            " WHERE attrelid = 'loadguard.registry'::regclass AND attname::text IN (SELECT "
            "unnest(proargnames[2:])"
            "  FROM pg_proc WHERE pronamespace = 'loadguard'::regnamespace AND proname LIKE 'register%')"
            " ORDER BY attnum",
            {}, describe);
        pg::catalog(format("SELECT {} FROM loadguard.registry WHERE target_id = $1", join(texts)).c_str(),
                    {target.id}, read);
    });
    return options;
}

}  // namespace loadguard
