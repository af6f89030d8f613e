// Names and small catalog lookups, as generated SQL and messages need them.
#pragma once

#include "pg/error.hpp"

namespace loadguard::pg {

std::string quote_name(const std::string& name);
std::string quote_text(const std::string& text);

std::string relation_name(Oid relation);
Oid relation_schema(Oid relation);
Oid relation_owner(Oid relation);
char relation_kind(Oid relation);  // '\0' if there is no such relation
std::string schema_name(Oid schema);
std::string role_name(Oid role);

// These are quoted and qualified, so they mean the same under any search path.
std::string qualified_name(Oid relation);
std::string type_sql(Oid type, int32 typmod);
std::string collate_sql(Oid collation);  // with a leading space; empty for none
std::string operator_sql(const std::string& left, Oid left_type, Oid operator_id, const std::string& right,
                         Oid right_type);

// The relation of a qualified name, or InvalidOid. Takes no lock and checks no privilege.
Oid find_relation(const std::string& qualified);

// The table at the top of a partition's tree, or else the table itself.
Oid partition_root(Oid table);

Oid extension_schema();
Oid extension_owner();

std::string value_text(Datum value, Oid type);
Datum text_datum(std::string_view text);
std::string datum_text(Datum value);
Datum text_array_datum(const Strings& elements);
// A NULL element is an error, which calls the array by the given name.
Strings datum_text_array(Datum array, const std::string& name);

}  // namespace loadguard::pg
