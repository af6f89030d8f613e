#include "catalog/reject_index.hpp"

#include "catalog/artefact_keys.hpp"
#include "catalog/artefacts.hpp"
#include "table/identity.hpp"

extern "C" {
#include "commands/defrem.h"
#include "utils/fmgrprotos.h"
#include "utils/typcache.h"
}

namespace loadguard {
namespace {

constexpr const char* kOpenIndexSuffix = "open";

std::string definition_of(Oid index) {
    Datum text = 0;
    pg::with_fixed_formats("UTC", [&] {
        text = pg::call([&] { return DirectFunctionCall1(pg_get_indexdef, ObjectIdGetDatum(index)); });
    });
    return pg::datum_text(text);
}

// By its definition, as its name may have been taken or changed.
Oid index_of_open_rejects(Oid rejects) {
    Oid found = InvalidOid;
    pg::with_scratch([&] {
        for_each_index(TableDesc(rejects, AccessShareLock).relation, [&](Relation index) {
            const std::string definition = definition_of(RelationGetRelid(index));
            if (definition.find("hash_record_extended(ROW(") != std::string::npos &&
                definition.find("num_nulls(") != std::string::npos)
                found = RelationGetRelid(index);
        });
    });
    return found;
}

// In the table's order, which stays if the key's index is made again in another.
std::string hashed_columns_sql(const TableDesc& desc, const Key& key) {
    Positions columns = key.columns();
    std::sort(columns.begin(), columns.end());
    return artefact_column_list(Artefact::Reject, desc, columns);
}

// Not if the index is for an earlier key.
bool is_indexed_by(Oid rejects, const TableDesc& desc, const Key& key) {
    const Oid index = index_of_open_rejects(rejects);
    const std::string hash = format("hash_record_extended(ROW({}),", hashed_columns_sql(desc, key));
    return index != InvalidOid && definition_of(index).find(hash) != std::string::npos;
}

}  // namespace

bool can_hash_rejects(const Target& target, const TableDesc& desc, const Key& key) {
    const Oid rejects = target.artefact(Artefact::Reject);
    return rejects != InvalidOid && all_of(key.parts, [&](const KeyPart& part) {
               const Column& column = desc.columns[part.column];
               const AttrNumber number =
                   pg::call(get_attnum, rejects, artefact_column_name(Artefact::Reject, column.name).c_str());
               if (number == InvalidAttrNumber) return false;
               pg::Field stored;
               pg::call(get_atttypetypmodcoll, rejects, number, &stored.type, &stored.typmod,
                        &stored.collation);
               const TypeCacheEntry& type = *pg::call(lookup_type_cache, column.base_type,
                                                      TYPECACHE_EQ_OPR | TYPECACHE_HASH_EXTENDED_PROC);
               return stored.type == column.base_type && stored.collation == column.collation &&
                      pg::equality_collation(part.collation, column.type) ==
                          pg::equality_collation(column.collation, column.type) &&
                      type.eq_opr == part.equality && type.hash_extended_proc != InvalidOid;
           });
}

std::string key_hash_sql(const TableDesc& desc, const Key& key) {
    return format("hash_record_extended(ROW({}), 0)", hashed_columns_sql(desc, key));
}

std::string reject_bucket_sql(const TableDesc& desc, const Key& key) {
    return format(
        "CASE WHEN reject_reason::text IN ('uniqueness', 'foreign_key') THEN {}"
        " WHEN num_nulls({}) > 0 THEN {} ELSE {} END",
        kRetriedBucket, hashed_columns_sql(desc, key), kKeylessBucket, key_hash_sql(desc, key));
}

void index_open_rejects(const Target& target, const TableDesc& desc, const Key& key) {
    const Oid rejects = target.artefact(Artefact::Reject);
    if (rejects == InvalidOid || is_indexed_by(rejects, desc, key)) return;
    unindex_open_rejects(target);
    if (!can_hash_rejects(target, desc, key)) return;
    const char* name = pg::call(ChooseRelationName, pg::relation_name(rejects).c_str(), nullptr,
                                kOpenIndexSuffix, pg::relation_schema(rejects), false);
    own_ddl(format("CREATE INDEX {} ON {} (({})) WHERE resolved_by_load_id IS NULL", pg::quote_name(name),
                   pg::qualified_name(rejects), reject_bucket_sql(desc, key)));
}

void unindex_open_rejects(const Target& target) {
    const Oid rejects = target.artefact(Artefact::Reject);
    if (const Oid index = rejects != InvalidOid ? index_of_open_rejects(rejects) : InvalidOid)
        as_owner_of(rejects, [&] { own_ddl("DROP INDEX " + pg::qualified_name(index)); });
}

}  // namespace loadguard
