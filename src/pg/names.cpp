#include "pg/names.hpp"

extern "C" {
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_collation.h"
#include "utils/array.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"
#include "utils/varlena.h"
}

namespace loadguard::pg {
namespace {

std::string existing(const char* name, const char* what, Oid id) {
    if (name == nullptr)
        throw Error(ERRCODE_UNDEFINED_OBJECT, format("{} with OID {} does not exist", what, id));
    return name;
}

template <typename Form>
Form catalog_row(SysCacheIdentifier cache, const char* what, Oid id) {
    HeapTuple tuple = call(SearchSysCache1, cache, ObjectIdGetDatum(id));
    if (tuple == nullptr) existing(nullptr, what, id);
    const Form form = *reinterpret_cast<Form*>(GETSTRUCT(tuple));
    call(ReleaseSysCache, tuple);
    return form;
}

}  // namespace

std::string quote_name(const std::string& name) { return call(quote_identifier, name.c_str()); }

std::string quote_text(const std::string& text) { return call(quote_literal_cstr, text.c_str()); }

std::string relation_name(Oid relation) {
    return existing(call(get_rel_name, relation), "relation", relation);
}

Oid relation_schema(Oid relation) { return call(get_rel_namespace, relation); }

Oid relation_owner(Oid relation) {
    return catalog_row<FormData_pg_class>(RELOID, "relation", relation).relowner;
}

char relation_kind(Oid relation) { return call(get_rel_relkind, relation); }

std::string schema_name(Oid schema) { return existing(call(get_namespace_name, schema), "schema", schema); }

std::string role_name(Oid role) { return call(GetUserNameFromId, role, false); }

std::string qualified_name(Oid relation) {
    const std::string name = relation_name(relation);
    return quote_name(schema_name(relation_schema(relation))) + "." + quote_name(name);
}

std::string type_sql(Oid type, int32 typmod) {
    const bool built_in = type < FirstGenbkiObjectId;
    return call(format_type_extended, type, typmod,
                static_cast<bits16>(FORMAT_TYPE_TYPEMOD_GIVEN | (built_in ? 0 : FORMAT_TYPE_FORCE_QUALIFY)));
}

std::string collate_sql(Oid collation) {
    if (collation == InvalidOid) return "";
    const auto form = catalog_row<FormData_pg_collation>(COLLOID, "collation", collation);
    return format(" COLLATE {}.{}", quote_name(schema_name(form.collnamespace)),
                  quote_name(NameStr(form.collname)));
}

std::string operator_sql(const std::string& left, Oid left_type, Oid operator_id, const std::string& right,
                         Oid right_type) {
    // The operators of enums, arrays and ranges do not see through a domain.
    const auto without_domain = [](const std::string& operand, Oid& type) {
        const Oid base = call(getBaseType, type);
        return std::exchange(type, base) == base ? operand : format("{}::{}", operand, type_sql(base, -1));
    };
    const std::string left_sql = without_domain(left, left_type);
    const std::string right_sql = without_domain(right, right_type);
    return call([&] {
        StringInfo sql = makeStringInfo();
        generate_operator_clause(sql, left_sql.c_str(), left_type, operator_id, right_sql.c_str(),
                                 right_type);
        return sql->data;
    });
}

Oid find_relation(const std::string& qualified) {
    return call([&] {
        List* parts = NIL;
        if (!SplitIdentifierString(pstrdup(qualified.c_str()), '.', &parts) || list_length(parts) != 2) {
            return InvalidOid;
        }
        const Oid schema = get_namespace_oid(static_cast<char*>(linitial(parts)), true);
        return get_relname_relid(static_cast<char*>(lsecond(parts)), schema);
    });
}

Oid partition_root(Oid table) {
    const std::vector<Oid> ancestors = oids(call(get_partition_ancestors, table));
    return ancestors.empty() ? table : ancestors.back();
}

Oid extension_schema() { return call(get_namespace_oid, "loadguard", false); }

Oid extension_owner() {
    // The install script's tables belong to whoever ran it, which takes a superuser.
    const Oid registry = call(get_relname_relid, "registry", extension_schema());
    return relation_owner(registry);
}

std::string value_text(Datum value, Oid type) {
    return call([&] {
        Oid output = InvalidOid;
        bool is_varlena = false;
        getTypeOutputInfo(type, &output, &is_varlena);
        return OidOutputFunctionCall(output, value);
    });
}

Datum text_datum(std::string_view text) {
    return PointerGetDatum(call(cstring_to_text_with_len, text.data(), static_cast<int>(text.size())));
}

std::string datum_text(Datum value) {
    return call([&] { return TextDatumGetCString(value); });
}

Datum text_array_datum(const Strings& elements) {
    std::vector<Datum> datums;
    datums.reserve(elements.size());
    for (const std::string& element : elements) datums.push_back(text_datum(element));
    return PointerGetDatum(
        call(construct_array, datums.data(), count_of(datums), TEXTOID, -1, false, TYPALIGN_INT));
}

Strings datum_text_array(Datum array, const std::string& name) {
    Datum* elements = nullptr;
    bool* nulls = nullptr;
    int count = 0;
    call([&] {
        deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &elements, &nulls,
                          &count);
    });
    Strings result;
    for (int i = 0; i < count; i++) {
        if (nulls[i]) {
            throw Error(ERRCODE_NULL_VALUE_NOT_ALLOWED, format("{} must not contain NULL", name))
                .with_hint("Remove the NULL from the array.");
        }
        result.push_back(datum_text(elements[i]));
    }
    return result;
}

}  // namespace loadguard::pg
