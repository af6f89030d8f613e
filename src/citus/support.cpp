#include "citus/support.hpp"

#include "catalog/supported.hpp"
#include "citus/shard_key.hpp"
#include "pg/names.hpp"
#include "source/matching.hpp"
#include "source/operations.hpp"
#include "table/constraints.hpp"

extern "C" {
#include "utils/typcache.h"
}

namespace loadguard {
namespace {

using Kind = Distribution::Kind;

bool holds(const char* sql, Oid table) { return pg::catalog(sql, {pg::Param::relation(table)}) > 0; }

// A shard can judge only those rules that no row of another shard could break.
void require_local_rules(const Target& target, const TableDesc& desc, const std::string& column) {
    if (!target.key.empty() && !contains(target.key, column)) {
        refuse(desc, format("its key lacks the distribution column \"{}\"", column),
               "Add that column to the key, or distribute the table by a column of its key.");
    }
    const Oid equality =
        pg::call(lookup_type_cache, desc.columns[desc.position_of(column)].type, TYPECACHE_EQ_OPR)->eq_opr;
    // Values that clash must hash alike.
    const auto keeps_to_a_shard = [&](const Uniqueness::Part& part) {
        return part.sql == format("({})", pg::quote_name(column)) && part.clash_operator == equality &&
               (part.value.collation == InvalidOid ||
                pg::call(get_collation_isdeterministic, part.value.collation));
    };
    for (const Uniqueness& rule : read_uniqueness(desc)) {
        if (any_of(rule.parts, keeps_to_a_shard)) continue;
        refuse(
            desc, format("Citus does not enforce constraint \"{}\" across shards", rule.name),
            format("Give it the distribution column \"{}\", with that column's own collation and equality.",
                   column));
    }
}

void require_enforced_references(const TableDesc& desc, const Distribution& distribution) {
    const auto require_shards = [&](const ForeignKey& key, Oid other) {
        if (distribution_of(other).kind == Kind::Hash || distribution_of(other).kind == Kind::Reference)
            return;
        refuse(desc,
               format("its shards know nothing of foreign key \"{}\" with the local table {}", key.name,
                      pg::qualified_name(other)),
               "Distribute that table too, or drop the foreign key.");
    };
    const Triggers triggers(desc.id);
    for (const ForeignKey& key : triggers.outgoing) require_shards(key, key.parent);
    // The coordinator tells the copies of a reference table what references it.
    if (distribution.kind == Kind::Reference) return;
    for (const ForeignKey& key : triggers.incoming) require_shards(key, key.child);
}

// A shard sees only the events of its own keys, so no event may concern another key.
void require_supported_options(const Target& target, const TableDesc& desc) {
    const std::pair<const char*, bool> options[] = {
        {"a payload_format other than 'row'", target.has_envelopes()},
        {"previous_key", !target.previous_key.empty()},
        {"consume_table", !target.consume_table.empty()},
        {"a truncate in operations", Operations(target).can_truncate()},
    };
    for (const auto& [option, is_set] : options) {
        if (!is_set) continue;
        refuse(desc, format("{} is not supported on a Citus table", option),
               "Load the feed into a table on the coordinator, and load this one from that.");
    }
}

bool is_colocated(const Distribution& left, const Distribution& right) {
    return left.kind == right.kind && left.colocation == right.colocation;
}

}  // namespace

void require_supported_on_citus(const Target& target, const TableDesc& desc) {
    if (!has_citus()) return;
    if (holds("SELECT WHERE relation_is_a_known_shard($1)", desc.id))
        refuse(desc, "it is a shard of a Citus table", "Register the table itself.");
    const Distribution distribution = distribution_of(desc.id);
    if (!distribution) return;
    if (!holds("SELECT $1 WHERE citus_is_coordinator()", desc.id))
        refuse(desc, "this is not Citus's coordinator", "Connect to the coordinator, which keeps the log.");
    if (distribution.kind == Kind::Other) {
        refuse(desc, "it is a Citus local or single-shard table",
               "Make it a reference table, or distribute it by a column.");
    }
    if (!acts_for_owner_of(desc.id) &&
        !holds("SELECT FROM pg_class c JOIN pg_roles r ON r.oid = relowner WHERE c.oid = $1 AND rolcanlogin",
               desc.id)) {
        refuse(desc, "its shards would have to work as its owner, who cannot log in",
               format("Load as a member of {}.", pg::quote_name(pg::role_name(desc.owner))));
    }
    require_supported_options(target, desc);
    require_enforced_references(desc, distribution);
    if (distribution.kind == Kind::Reference) return;
    if (holds("SELECT FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) WHERE logicalrelid = $1"
              " GROUP BY shardid HAVING count(*) > 1",
              desc.id))
        refuse(desc, "its shards are replicated", "Distribute it with citus.shard_replication_factor = 1.");
    require_local_rules(target, desc, ShardKey(desc).column());
}

void require_placed(const Target& target) {
    if (!has_citus()) return;
    const Distribution distribution = distribution_of(target.relation);
    for (const ArtefactInfo& artefact : kArtefacts) {
        const Oid table = target.artefact(artefact.artefact);
        // The staging table is a source like any other, and can lie anywhere.
        if (artefact.is_view || artefact.artefact == Artefact::Staging) continue;
        const Distribution own = table != InvalidOid ? distribution_of(table) : Distribution{};
        if (is_colocated(own, distribution) || (table == InvalidOid && !artefact.is_internal())) continue;
        if (!own) {
            throw Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                        format("{} is a Citus table, but not all its artefacts are", target.name))
                .with_hint(format("Distribute them with SELECT {}.", target.register_call("")));
        }
        throw Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                    format("{} is not co-located with {}", pg::qualified_name(table), target.name))
            .with_hint(
                "Co-locate the two with update_distributed_table_colocation(), or distribute the target.");
    }
}

bool lies_beside(const Target& target, Oid source_id) {
    const Distribution own = distribution_of(target.relation);
    const Distribution theirs = distribution_of(source_id);
    // A payload's key outranks a column's.
    if (own.kind != Kind::Hash || !is_colocated(own, theirs) || !target.payload_column.empty()) return false;
    bool feeds_key = false;
    pg::with_scratch([&] {
        const TableDesc desc(target.relation, AccessShareLock);
        const TableDesc source(source_id, AccessShareLock);
        const int key = desc.position_of(own.column);
        const int from = source.position_of(theirs.column);
        // A modifier may round or cut a value into one of another shard.
        const int32 typmod = desc.columns[key].typmod;
        feeds_key = match_columns(target, desc, source).of_target[key] == from &&
                    (typmod < 0 || typmod == source.columns[from].typmod);
    });
    // The shards are called as the target's owner, unless the caller has the owner's privileges.
    return feeds_key && (acts_for_owner_of(target.relation) ||
                         pg::relation_owner(source_id) == pg::relation_owner(target.relation));
}

void require_consumable_on_citus(const Target& target, Oid source) {
    if (!distribution_of(source) || lies_beside(target, source)) return;
    throw Error(ERRCODE_FEATURE_NOT_SUPPORTED,
                format("cannot consume {}, as it is a Citus table that is not co-located with {} by its key",
                       pg::qualified_name(source), target.name))
        .with_hint("Co-locate the two and give them one owner, or register with consume_source => false.");
}

}  // namespace loadguard
