#include "citus/trusted_types.hpp"

#include "pg/names.hpp"
#include "pg/query.hpp"

namespace loadguard {

void require_types_trusted_by(Oid owner, const TableDesc& source) {
    // A column's own domain is not sent.
    const Strings types =
        strings_of(source.columns, [](const Column& column) { return std::to_string(column.base_type); });
    pg::Query untrusted(
        "WITH RECURSIVE used (type) AS (SELECT unnest($1::oid[])"
        " UNION SELECT part FROM used JOIN pg_type t ON t.oid = used.type, LATERAL ("
        "  VALUES (t.typelem), (t.typbasetype)"
        "  UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0"
        "  UNION ALL SELECT unnest(ARRAY[rngtypid, rngsubtype]) FROM pg_range WHERE t.oid IN (rngtypid, "
        "rngmultitypid)"
        " ) parts (part))"
        " SELECT format_type(t.oid, NULL) FROM used JOIN pg_type t ON t.oid = used.type"
        " JOIN pg_roles r ON r.oid = t.typowner WHERE NOT r.rolsuper AND r.oid <> $2 LIMIT 1",
        {types, {OIDOID, ObjectIdGetDatum(owner), false}});
    const std::optional<std::string> type = untrusted.text_value();
    if (!type) return;
    throw Error(ERRCODE_INSUFFICIENT_PRIVILEGE,
                format("cannot send {} to the shards, which would read its type {} as {}", source.name, *type,
                       pg::role_name(owner)))
        .with_hint("Cast the column in a view, or load as a member of that role.");
}

}  // namespace loadguard
