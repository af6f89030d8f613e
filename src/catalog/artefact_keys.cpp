#include "catalog/artefact_keys.hpp"

#include "catalog/artefacts.hpp"
#include "catalog/reject_index.hpp"
#include "table/constraints.hpp"
#include "table/identity.hpp"

extern "C" {
#include "access/table.h"
#include "commands/defrem.h"
}

namespace loadguard {
namespace {

// Its primary key, or the index that stands for one.
Oid identity_index(Oid table) {
    return pg::call([&] {
        Relation relation = table_open(table, AccessShareLock);
        const Oid index = RelationGetReplicaIndex(relation);
        table_close(relation, NoLock);
        return index;
    });
}

Oid index_on_key(const Target& target, Artefact artefact, const TableDesc& desc, const Key& key) {
    Oid index = InvalidOid;
    pg::with_scratch([&] {
        const TableDesc table(target.artefact(artefact), AccessShareLock);
        if (const auto found = find_key_index(table, key_names_in(artefact, desc, key), key))
            index = found->index;
    });
    return index;
}

std::string key_parts_sql(Artefact artefact, const TableDesc& desc, const Key& key) {
    Strings parts = key_names_in(artefact, desc, key);
    for (int i = 0; i < count_of(parts); i++)
        parts[i] = format("{}{} {}", pg::quote_name(parts[i]), pg::collate_sql(key.parts[i].collation),
                          operator_class_sql(key.index, i));
    return join(parts);
}

std::string set_not_null_sql(const Strings& columns, const char* verb) {
    return join(strings_of(columns, [&](const std::string& name) {
        return format("ALTER {} {} NOT NULL", pg::quote_name(name), verb);
    }));
}

// A load ends one version of a key at most. But versions from under another key may be NULL or alike in this
// one.
void key_history(const Target& target, const TableDesc& desc, const Key& key) {
    const std::string table = target.artefact_name(Artefact::History);
    const Oid schema = pg::relation_schema(target.artefact(Artefact::History));
    const std::string index = pg::quote_name(
        pg::call(ChooseRelationName, pg::relation_name(target.artefact(Artefact::History)).c_str(), nullptr,
                 "key", schema, true));
    pg::attempt_on_data([&] {
        own_ddl(
            format("ALTER TABLE {} {}; CREATE UNIQUE INDEX {} ON {} ({}, ended_by_load_id); ALTER TABLE {} "
                   "REPLICA IDENTITY USING INDEX {}",
                   table, set_not_null_sql(key_names_in(Artefact::History, desc, key), "SET"), index, table,
                   key_parts_sql(Artefact::History, desc, key), table, index));
    });
}

void key_events(const Target& target, Artefact artefact) {
    if (is_remote(target.relation)) return index_artefact(target, artefact, {"load_id"});
    if (identity_index(target.artefact(artefact)) != InvalidOid) return;
    own_ddl(format("ALTER TABLE {} ADD PRIMARY KEY (load_id, _lg_number), REPLICA IDENTITY DEFAULT",
                   target.artefact_name(artefact)));
}

}  // namespace

Strings key_names_in(Artefact artefact, const TableDesc& desc, const Key& key) {
    return strings_of(desc.names(key.columns()),
                      [&](const std::string& name) { return artefact_column_name(artefact, name); });
}

std::optional<Key> find_key_index(const TableDesc& artefact, const Strings& names, const Key& key) {
    const Positions columns = artefact.positions_of(names);
    const auto is_key_part = [&](const KeyPart& part) {
        const auto at = std::find(columns.begin(), columns.end(), part.column) - columns.begin();
        return at < count_of(columns) && part.family == key.parts[at].family &&
               part.collation == key.parts[at].collation;
    };
    std::optional<Key> found;
    for_each_btree(artefact, [&](Key candidate, Relation) {
        if (candidate.parts.size() < columns.size()) return;
        candidate.parts.resize(columns.size());
        if (all_of(candidate.parts, is_key_part)) found = candidate;
    });
    return found;
}

void index_artefacts(const Target& target, const TableDesc& desc, const Key& key) {
    for (const ArtefactInfo& artefact : kArtefacts) {
        if (artefact.holds_events() && target.artefact(artefact.artefact) != InvalidOid)
            key_events(target, artefact.artefact);
    }
    for (const Artefact artefact : {Artefact::History, Artefact::Tombstone}) {
        const auto is_indexed = [&] { return index_on_key(target, artefact, desc, key) != InvalidOid; };
        if (target.artefact(artefact) == InvalidOid || is_indexed()) continue;
        if (artefact == Artefact::History && !key.is_nullable(desc) && key.parts.size() < INDEX_MAX_KEYS &&
            !is_remote(target.relation))
            key_history(target, desc, key);
        if (!is_indexed())
            own_ddl(format("CREATE INDEX ON {} ({})", target.artefact_name(artefact),
                           key_parts_sql(artefact, desc, key)));
    }
    if (target.artefact(Artefact::History) != InvalidOid)
        index_artefact(target, Artefact::History, {"ended_by_load_id"});
    for (const Artefact artefact : {Artefact::Reject, Artefact::Tombstone}) {
        if (!target.is_psa && target.artefact(artefact) != InvalidOid)
            index_table(target.artefact(artefact), {"_lg_number"}, kWasReopenedSql);
    }
    index_open_rejects(target, desc, key);
}

bool remove_key(const Target& target, Artefact artefact) {
    const Oid relation = target.artefact(artefact);
    const Oid index = relation != InvalidOid ? identity_index(relation) : InvalidOid;
    if (index == InvalidOid) return false;
    const std::string table = target.artefact_name(artefact);
    std::string removal =
        format("ALTER TABLE {} DROP CONSTRAINT {}", table, pg::quote_name(pg::relation_name(index)));
    if (artefact == Artefact::History) {
        Strings columns;
        pg::Query(
            "SELECT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY "
            "(indkey)"
            " WHERE indexrelid = $1 AND attname <> 'ended_by_load_id'",
            {pg::Param::relation(index)})
            .for_each([&](pg::Row row) { columns.push_back(row.as_text(0)); });
        removal = format("DROP INDEX {}; ALTER TABLE {} {}", pg::qualified_name(index), table,
                         set_not_null_sql(columns, "DROP"));
    }
    as_owner_of(relation,
                [&] { own_ddl(format("ALTER TABLE {} REPLICA IDENTITY FULL; {}", table, removal)); });
    return true;
}

}  // namespace loadguard
