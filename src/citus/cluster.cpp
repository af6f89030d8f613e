#include "citus/cluster.hpp"

#include "catalog/artefacts.hpp"
#include "citus/recoverable.hpp"
#include "pg/names.hpp"
#include "pg/packing.hpp"
#include "source/watermark.hpp"

extern "C" {
#include "utils/guc.h"
}

namespace loadguard {
namespace {

pg::Param bytea_param(const std::string& bytes) { return {BYTEAOID, bytea_datum(bytes), false}; }

// In the order of their hashes.
Strings shard_names(Oid table) {
    Strings names;
    const std::string schema = pg::quote_name(pg::schema_name(pg::relation_schema(table)));
    // shard_name() leaves out the schema public.
    pg::Query(
        "SELECT n[cardinality(n)] FROM pg_dist_shard, parse_ident(shard_name(logicalrelid, shardid)) n"
        " WHERE logicalrelid = $1 ORDER BY shardminvalue::bigint",
        {pg::Param::relation(table)})
        .for_each(
            [&](pg::Row row) { names.push_back(format("{}.{}", schema, pg::quote_name(row.as_text(0)))); });
    return names;
}

// Without the columns that a shard has no use for, or could not read.
std::string options_of(const Target& target) {
    std::string options;
    pg::catalog(
        "SELECT (to_jsonb(r) - ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = r.tableoid"
        "  AND atttypid = ANY ('{regclass, interval, timestamptz}'::regtype[])))::text"
        " FROM loadguard.registry r WHERE target_id = $1",
        {target.id}, [&](pg::Row row) { options = row.as_text(0); });
    return options;
}

// The shards on one node share the memory of one load.
std::string work_mem_of_shard(const Target& target) {
    const int64 neighbours = pg::Query(
                                 "SELECT count(*) FROM pg_dist_shard JOIN pg_dist_placement USING (shardid)"
                                 " WHERE logicalrelid = $1 GROUP BY groupid ORDER BY 1",
                                 {pg::Param::relation(target.relation)})
                                 .int64_value()
                                 .value_or(1);
    return std::to_string(std::max<int64>(pg::work_mem_kilobytes() / neighbours, pg::kLeastWorkMemKilobytes));
}

// Those by which a value is shown in a reject's detail or a diff are the caller's.
std::vector<NamedText> settings_for_shards(const Target& target) {
    std::vector<NamedText> settings = {{"loadguard.work_mem", work_mem_of_shard(target)}};
    for (const char* name : {"TimeZone", "DateStyle", "IntervalStyle", "extra_float_digits", "bytea_output"})
        settings.push_back({name, pg::call(GetConfigOption, name, false, false)});
    // For the table's own checks and triggers. Nobody else's path may decide what runs as the owner.
    settings.push_back({"search_path", acts_for_owner_of(target.relation)
                                           ? pg::call(GetConfigOption, "search_path", false, false)
                                           : R"("$user", public)"});
    return settings;
}

}  // namespace

Cluster::Cluster(const Target& target, Use use, const std::vector<Oid>& other_tables)
    : target_(target),
      notes_(target.artefact_name(Artefact::Notes)),
      key_(TableDesc(target.relation, AccessShareLock)) {
    std::vector<Oid> tables = {target.relation};
    for (const ArtefactInfo& artefact : kArtefacts) {
        const Oid table = target.artefact(artefact.artefact);
        const bool has_shards = table != InvalidOid && distribution_of(table);
        message_.artefacts.push_back(has_shards ? pg::qualified_name(table) : "");
        if (has_shards) tables.push_back(table);
    }
    append(tables, other_tables);
    // First, as its locks keep the shards from being split or moved.
    const Strings known_keys = use == Use::Write ? take_anchors() : Strings{};
    const auto address = [&] { shards_ = address_shards(target, key_, known_keys, tables); };
    use == Use::Write ? as_owner_of(target.relation, address) : as_reader_of(target.relation, address);
    write_briefs(tables);
    if (use == Use::Write) plant_anchors();

    message_.options = options_of(target);
    message_.distribution_column = key_.column();
    message_.settings = settings_for_shards(target);
}

void Cluster::run(pg::Query query, pg::RowCallback visit) const {
    recoverably([&] { as_owner_of(target_.relation, [&] { query.for_each(visit); }); });
}

Strings Cluster::take_anchors() const {
    Strings keys;
    run(pg::Query(format("DELETE FROM {} WHERE _lg_kind = 'anchor' RETURNING {}", notes_, kShardKeyColumn)),
        [&](pg::Row row) { keys.push_back(stable_text(row.values[0], key_.field().type)); });
    return keys;
}

void Cluster::write_briefs(const std::vector<Oid>& tables) {
    std::vector<Brief> briefs;
    for (const ShardAddress& shard : shards_) briefs.push_back({count_of(briefs), shard.key, {}});
    for (const Oid table : tables) {
        const std::string name = pg::qualified_name(table);
        const Strings names = shard_names(table);
        for (Brief& brief : briefs)
            brief.shards.push_back({name, names.at(names.size() == 1 ? 0 : shards_[brief.index].place)});
    }
    briefs_ = strings_of(briefs, pg::encode<Brief>);
}

// One row on each shard, for a statement to call the shard by.
void Cluster::plant_anchors() const {
    const Strings keys = strings_of(shards_, [](const ShardAddress& shard) { return shard.key; });
    run(pg::Query(format("INSERT INTO {} ({}, _lg_kind, _lg_payload) SELECT key::{}, 'anchor', brief"
                         " FROM unnest($1, $2) anchors (key, brief)",
                         notes_, kShardKeyColumn, key_.type_sql()),
                  {keys, {BYTEAARRAYOID, bytea_array_datum(briefs_), false}}),
        [](pg::Row) {});
}

pg::Param Cluster::message_for(Task task, const std::string& arguments) {
    message_.task = task;
    message_.arguments = arguments;
    return bytea_param(pg::encode(message_));
}

Strings Cluster::ask(Task task, const std::string& arguments) {
    Strings bodies(shards_.size());
    size_t replies = 0;
    pg::Query call(format("UPDATE {} SET _lg_load_id = NULL WHERE _lg_kind = 'anchor'"
                          " RETURNING loadguard.serve_shard(_lg_payload, $1)",
                          notes_),
                   {message_for(task, arguments)});
    const auto take_reply = [&](pg::Row row) {
        auto reply = pg::decode<Reply>(datum_bytes(row.values[0]));
        bodies.at(reply.index) = std::move(reply.body);
        replies++;
    };
    if (task == Task::Begin) {
        // What it begins would end with a savepoint of its own. So it does nothing else, and cannot fail.
        as_owner_of(target_.relation, [&] { call.for_each(take_reply); });
    } else {
        run(call, take_reply);
    }
    if (replies != shards_.size()) {
        throw Error(ERRCODE_DATA_CORRUPTED, format("{} of the {} of {} answered", replies,
                                                   counted(count_of(shards_), "shard"), target_.name))
            .with_hint(format("Remove any trigger or policy from {}.", notes_));
    }
    if (key_.is_reference()) message_.last_reply = bodies.front();
    return bodies;
}

void Cluster::read(Task task, const std::string& arguments, pg::RowStore& rows) {
    const Packer packer(rows.description());
    const pg::Param message = message_for(task, arguments);
    // Citus sends all of a query that needs one shard there, and the count gives it exactly one row.
    const std::string sql = format(
        "SELECT loadguard.read_shard($2, $3) FROM (SELECT count(*) FROM {} WHERE ctid = '(0,0)' AND {}) one",
        target_.name,
        key_.is_reference() ? "$1 = 0" : equals_sql(key_.field(), pg::quote_name(key_.column()), "$1"));
    const Oid type = key_.field().type;
    for (size_t i = 0; i < shards_.size(); i++) {
        pg::Query query(
            sql, {{type, from_stable_text(shards_[i].key, type), false}, bytea_param(briefs_[i]), message});
        as_reader_of(target_.relation, [&] {
            query.for_each([&](pg::Row row) { rows.add(packer.unpack(datum_bytes(row.values[0]))); });
        });
    }
}

void Cluster::forget_keys() {
    run(pg::Query(format("DELETE FROM {} WHERE {} NOT IN ({})", notes_, kShardKeyColumn,
                         key_.made_up_sql(ShardKey::kMostMadeUp))),
        [](pg::Row) {});
}

void announce_writes(const Target& target) {
    const auto announce = [&](const std::string& table) {
        // Citus would see that WHERE false concerns no shard.
        as_owner_of(target.relation,
                    [&] { pg::Query(format("DELETE FROM {} WHERE ctid = '(0,0)'", table)).run(); });
    };
    const bool is_reference = distribution_of(target.relation).kind == Distribution::Kind::Reference;
    // A PSA refuses even this, but it has no foreign key, and only loads write it.
    if (!target.is_psa && (is_reference || !Triggers(target.relation).outgoing.empty()))
        announce(target.name);
    if (is_reference) announce(target.artefact_name(Artefact::Reject));
}

}  // namespace loadguard
