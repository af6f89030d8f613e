#include "citus/placement.hpp"

#include "catalog/artefact_keys.hpp"
#include "catalog/artefacts.hpp"
#include "catalog/guard.hpp"
#include "citus/shard_key.hpp"
#include "ddl/artefact_setup.hpp"
#include "pg/names.hpp"
#include "source/matching.hpp"

namespace loadguard {
namespace {

void call_citus(const char* sql, std::vector<pg::Param> params) {
    // It tells of each copy that it makes, and of rows left behind, which are removed here.
    pg::with_settings({{"client_min_messages", "warning"}},
                      [&] { run_own_ddl([&] { pg::Query(sql, std::move(params)).run(); }); });
}

void distribute(Oid table, const std::string& column, const std::string& beside) {
    call_citus("SELECT create_distributed_table($1, $2, colocate_with => $3)",
               {pg::Param::relation(table), column, beside});
}

// A row of these may have no key, which Citus would refuse.
bool has_own_shard_key(Artefact artefact) {
    return artefact == Artefact::Reject || info(artefact).is_internal();
}

void add_shard_key(const Target& target, Artefact artefact, const ShardKey& key) {
    const std::string table = target.artefact_name(artefact);
    // A table that was restored as a local one has it already.
    if (pg::call(get_attnum, target.artefact(artefact), kShardKeyColumn) == InvalidAttrNumber) {
        own_ddl(format("ALTER TABLE {} ADD COLUMN {} {}{}", table, kShardKeyColumn, key.type_sql(),
                       pg::collate_sql(key.field().collation)));
        own_ddl(format("COMMENT ON COLUMN {}.{} IS 'Says which shard has the row.'", table, kShardKeyColumn));
    }
    if (info(artefact).is_internal()) return own_ddl("TRUNCATE " + table);

    const std::string own =
        key.is_reference() ? "NULL" : pg::quote_name(artefact_column_name(artefact, key.column()));
    pg::Query fill(
        format("UPDATE {} SET {} = coalesce({}, {})", table, kShardKeyColumn, own, key.stand_in_sql()));
    as_owner_of(target.artefact(artefact), [&] { fill.run(); });
}

// A local staging table takes any value. One that lies beside the target spares routing its rows.
bool stays_local(const Target& target, Artefact artefact, const ShardKey& key) {
    if (artefact != Artefact::Staging) return false;
    if (key.is_reference() || target.text_staging) return true;
    const AttrNumber column = pg::call(get_attnum, target.artefact(artefact), key.column().c_str());
    return pg::call(get_atttype, target.artefact(artefact), column) != key.field().type;
}

void place(const Target& target, Artefact artefact, const ShardKey& key) {
    const Oid table = target.artefact(artefact);
    // Citus allows no unique index without the distribution column.
    remove_key(target, artefact);
    if (has_own_shard_key(artefact)) add_shard_key(target, artefact, key);
    const bool has_rows = pg::Query(format("SELECT FROM {} LIMIT 1", pg::qualified_name(table))).has_rows();
    if (key.is_reference()) {
        call_citus("SELECT create_reference_table($1)", {pg::Param::relation(table)});
    } else {
        distribute(
            table,
            has_own_shard_key(artefact) ? kShardKeyColumn : artefact_column_name(artefact, key.column()),
            target.name);
    }
    // The copy that stays behind would outlive an erasure.
    if (has_rows)
        call_citus("SELECT truncate_local_data_after_distributing_table($1)", {pg::Param::relation(table)});
}

}  // namespace

void place_on_citus(Target& target) {
    if (!distribution_of(target.relation)) return;
    // Any that it had as a local table would not know its shards. Registering goes on to place new ones.
    if (target.artefact(Artefact::Notes) == InvalidOid) remove_guards(target.relation);
    std::optional<ShardKey> key;
    pg::with_scratch([&] {
        const TableDesc desc(target.relation, AccessShareLock);
        key.emplace(desc);
        for (const Artefact artefact : {Artefact::Transit, Artefact::Notes}) {
            if (target.artefact(artefact) == InvalidOid) create_artefact_table(target, desc, artefact);
        }
    });
    for (const ArtefactInfo& artefact : kArtefacts) {
        const Oid table = target.artefact(artefact.artefact);
        if (artefact.is_view || table == InvalidOid || distribution_of(table) ||
            stays_local(target, artefact.artefact, *key))
            continue;
        place(target, artefact.artefact, *key);
    }
    complete_indexes(target);
}

void distribute_like_landing(Oid psa, Oid landing, const Strings& key) {
    const Distribution distribution = distribution_of(landing);
    if (distribution.kind != Distribution::Kind::Hash || key.empty()) return;
    const bool key_has_it = match_names(key, {distribution.column})[0] != kNoColumn;
    std::string column;
    pg::with_scratch([&] {
        const TableDesc desc(psa, AccessShareLock);
        column =
            desc.columns[require_matching(desc, key_has_it ? distribution.column : key.front(), "key")].name;
    });
    distribute(psa, column, key_has_it ? pg::qualified_name(landing) : "default");
    if (key_has_it) return;
    pg::notice(format("{} is distributed by \"{}\", as its key lacks the landing's distribution column",
                      pg::qualified_name(psa), column),
               "Each load will first route the landing's rows to its shards.");
}

void rehome_rejects(const Target& target) {
    const std::string column = distribution_of(target.relation).column;
    if (column.empty() || target.artefact(Artefact::Reject) == InvalidOid) return;
    const TableDesc rejects(target.artefact(Artefact::Reject), RowExclusiveLock);
    const std::string key = pg::quote_name(artefact_column_name(Artefact::Reject, column));
    const Strings values = strings_of(rejects.names(), [&](const std::string& name) {
        return name == kShardKeyColumn ? key : pg::quote_name(name);
    });
    pg::Query move(
        format("WITH moved AS (DELETE FROM {} WHERE {} RETURNING *) INSERT INTO {} SELECT {} FROM moved",
               rejects.name, is_misplaced_sql(rejects, column), rejects.name, join(values)));
    as_owner_of(target.relation, [&] { move.run(); });
}

std::string is_misplaced_sql(const TableDesc& rejects, const std::string& distribution_column) {
    const Column& key =
        rejects.columns[rejects.position_of(artefact_column_name(Artefact::Reject, distribution_column))];
    return format("resolved_by_load_id IS NULL AND NOT ({})",
                  equals_sql(key, pg::quote_name(key.name), kShardKeyColumn));
}

}  // namespace loadguard
