#include "upgrade/new_shape.hpp"

#include "catalog/artefact_keys.hpp"
#include "catalog/artefacts.hpp"
#include "pg/names.hpp"
#include "store/psa_desc.hpp"

namespace loadguard {
namespace {

std::optional<Key> find_target_key(const Target& target, const TableDesc& desc) {
    if (!target.is_psa) return find_key(desc, target.key);
    const std::optional<Key> timeline = find_timeline(PsaDesc(target, desc));
    return timeline ? std::optional(timeline->prefix(count_of(target.key))) : std::nullopt;
}

// Whether DDL on the table could evaluate an expression that its owner wrote.
bool has_users_code(Oid table) {
    return pg::catalog(
               "SELECT FROM pg_constraint WHERE conrelid = $1 AND contype = 'c'"
               " UNION ALL SELECT FROM pg_index WHERE indrelid = $1 AND num_nonnulls(indexprs, indpred) > 0"
               " UNION ALL SELECT FROM pg_statistic_ext WHERE stxrelid = $1"
               " UNION ALL SELECT FROM pg_inherits WHERE inhparent = $1",
               {pg::Param::relation(table)}) > 0;
}

bool owner_may_index(Oid table) {
    return pg::catalog(
               "SELECT FROM pg_class WHERE oid = $1 AND has_schema_privilege(relowner, relnamespace, "
               "'CREATE')",
               {pg::Param::relation(table)}) > 0;
}

// The plain index that 0.1.0 made on those columns. One that a user has named is left to the user.
void drop_old_index(Oid table, const Strings& columns) {
    Strings indexes;
    pg::catalog(
        "SELECT indexrelid FROM pg_index JOIN pg_class c ON c.oid = indexrelid"
        " WHERE indrelid = $1 AND relname ~ '_idx[0-9]*$' AND NOT indisunique AND NOT indisclustered"
        " AND num_nonnulls(indexprs, indpred) = 0 AND $2 = ARRAY(SELECT attname::text FROM pg_attribute"
        "  JOIN unnest(indkey) WITH ORDINALITY k (attnum, place) USING (attnum)"
        "  WHERE attrelid = indrelid ORDER BY place)",
        {pg::Param::relation(table), columns},
        [&](pg::Row row) { indexes.push_back(pg::qualified_name(row.as_oid(0))); });
    if (!indexes.empty()) own_ddl("DROP INDEX " + join(indexes));
}

// Dropping comes first, as a history that has an index is taken to need no key.
void replace_index_by_key(const Target& target, const TableDesc& desc, const Key& key, Artefact artefact) {
    const Oid table = target.artefact(artefact);
    const auto in_history = [](const std::string& name) {
        return artefact_column_name(Artefact::History, name);
    };
    if (!is_remote(table) && artefact != Artefact::History) drop_old_index(table, {"load_id"});
    if (!is_remote(table) && artefact == Artefact::History && !key.is_nullable(desc))
        drop_old_index(table, strings_of(target.key, in_history));

    Target with_one_artefact = target;
    with_one_artefact.artefacts = {};
    with_one_artefact.artefacts[static_cast<int>(artefact)] = table;
    index_artefacts(with_one_artefact, desc, key);
}

// If neither role can make the key, the artefact keeps 0.1.0's indexes, which are all that loads need.
void add_key(const Target& target, const TableDesc& desc, const Key& key, Artefact artefact) {
    const Oid table = target.artefact(artefact);
    const auto replace = [&] { replace_index_by_key(target, desc, key, artefact); };
    if (owner_may_index(table)) {
        as_owner_of(table, replace);
    } else if (!is_remote(table) && !has_users_code(table)) {
        pg::as_extension_owner(replace);
    }
}

}  // namespace

void add_new_tables_and_columns(Target& target, const TableDesc& desc) {
    assign_column_ids(target, desc.names(artefact_columns(Artefact::Reject, target, desc)));
    for (const Artefact artefact : {Artefact::Reject, Artefact::Upsert, Artefact::Delete}) {
        if (const Oid table = target.artefact(artefact))
            as_owner_of(table, [&] { add_event_columns(target, artefact); });
    }
    if (const Oid table = target.artefact(Artefact::Reject)) {
        as_owner_of(table, [&] {
            renew_comment(target, Artefact::Reject, "operation", "'upsert' or 'delete'.");
            renew_comment(
                target, Artefact::Reject, "reject_reason",
                "'conversion', 'existence', 'duplicate_key', 'check', 'uniqueness' or 'foreign_key'.");
        });
    }
    pg::as_extension_owner([&] { create_artefact_table(target, desc, Artefact::Tombstone); });
}

void add_new_keys(const Target& target, const TableDesc& desc) {
    // Without its unique index the target cannot be loaded. The register call that mends that makes the keys.
    const std::optional<Key> key = find_target_key(target, desc);
    if (!key) return;
    for (const ArtefactInfo& table : kArtefacts) {
        const bool has_key = table.holds_events() || table.artefact == Artefact::History;
        if (has_key && target.artefact(table.artefact) != InvalidOid)
            add_key(target, desc, *key, table.artefact);
    }
}

}  // namespace loadguard
