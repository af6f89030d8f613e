#include "citus/shard.hpp"

#include "catalog/artefacts.hpp"
#include "pg/names.hpp"
#include "pg/partition_tree.hpp"

extern "C" {
#include "storage/lmgr.h"
}

namespace loadguard {
namespace {

Oid require_shard(const NamedText& table) {
    const Oid shard = pg::find_relation(table.text);
    if (shard != InvalidOid) return shard;
    throw Error(ERRCODE_UNDEFINED_TABLE, format("shard {} of {} is not on this node", table.text, table.name))
        .with_hint("It may just have been moved. Try again.");
}

void replace_all(std::string& text, const std::string& from, const std::string& to) {
    for (size_t at = 0; !from.empty() && (at = text.find(from, at)) != std::string::npos; at += to.size())
        text.replace(at, from.size(), to);
}

void require_access(Oid shard, Oid target, Task task) {
    pg::call(LockRelationOid, shard, AccessShareLock);
    const char kind = pg::relation_kind(shard);
    if ((kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) ||
        pg::relation_owner(shard) != pg::relation_owner(target)) {
        throw Error(ERRCODE_WRONG_OBJECT_TYPE, format("{} is not a table with the owner of {}",
                                                      pg::qualified_name(shard), pg::qualified_name(target)))
            .with_hint("Give the artefacts the owner of their target.");
    }
    if (task != Task::Diff && task != Task::Timeline) require_owner(shard);
}

}  // namespace

Shard::Shard(Brief brief, const Message& message)
    : brief_(std::move(brief)),
      distribution_column_(message.distribution_column),
      target_(read_target(message)),
      notes_(target_, brief_.key) {
    std::vector<Oid> tables = pg::partition_tree(target_.relation, AccessShareLock);
    for (const NamedText& table : brief_.shards) tables.push_back(require_shard(table));
    suffixes_ = strings_of(tables, shard_suffix);
}

Target Shard::read_target(const Message& message) const {
    Target target = find_targets("SELECT * FROM jsonb_populate_record(NULL::loadguard.registry, $1::jsonb)",
                                 {message.options})
                        .at(0);
    target.relation = require_shard(brief_.shards.at(0));
    require_access(target.relation, target.relation, message.task);
    require_privileges(target.relation, ACL_SELECT);
    for (const ArtefactInfo& artefact : kArtefacts) {
        const std::string& name = message.artefacts.at(static_cast<int>(artefact.artefact));
        if (name.empty()) continue;
        const Oid shard = target.artefacts[static_cast<int>(artefact.artefact)] = shard_of(name);
        require_access(shard, target.relation, message.task);
        if (artefact.holds_rows()) require_privileges(shard, ACL_SELECT);
    }
    return target;
}

Oid Shard::shard_of(const std::string& table) const {
    for (const NamedText& known : brief_.shards) {
        if (known.name == table) return require_shard(known);
    }
    throw Error(ERRCODE_PROTOCOL_VIOLATION, format("the coordinator named no shard of {}", table));
}

std::string Shard::transit_sql(const std::string& kind, const std::string& columns_sql) const {
    // The copies of a reference table must meet the rows in one order, however each has stored them.
    return format(
        "(SELECT sent.* FROM (SELECT _lg_payload FROM ONLY {} WHERE _lg_kind = {}{}) packed,"
        " loadguard.unpack(_lg_payload) sent ({}))",
        target_.artefact_name(Artefact::Transit), pg::quote_text(kind),
        distribution_column_.empty() ? " ORDER BY 1" : "", columns_sql);
}

void Shard::empty_transit() const {
    const Oid transit = target_.artefact(Artefact::Transit);
    const std::string name = target_.artefact_name(Artefact::Transit);
    // TRUNCATE leaves nothing to vacuum, but must not wait for a dump.
    const bool is_free = pg::call(ConditionalLockRelationOid, transit, AccessExclusiveLock);
    pg::as_role(pg::relation_owner(transit), [&] {
        is_free ? own_ddl("TRUNCATE ONLY " + name)
                : static_cast<void>(pg::Query("DELETE FROM ONLY " + name).run());
    });
}

void Shard::learn(const Opening& opening) {
    registered_ = opening.registered;
    added_columns_ = opening.added_columns;
}

std::optional<std::string> Shard::shard_key_sql() const {
    if (distribution_column_.empty()) return pg::quote_text(brief_.key);
    const AttrNumber column = pg::call(get_attnum, target_.relation, distribution_column_.c_str());
    const std::string type = pg::type_sql(pg::call(get_atttype, target_.relation, column), -1);
    return format("coalesce({}::{}, {})", pg::quote_name(distribution_column_), type,
                  pg::quote_text(brief_.key));
}

std::optional<std::string> Shard::registered_name(Oid table) {
    const std::string shard = pg::qualified_name(table);
    for (const NamedText& known : brief_.shards) {
        if (known.text == shard && contains(registered_, known.name)) return known.name;
    }
    return std::nullopt;
}

std::string Shard::in_users_terms(std::string text) const {
    for (const NamedText& table : brief_.shards) replace_all(text, table.text, table.name);
    for (const std::string& suffix : suffixes_) replace_all(text, suffix + '"', "\"");
    return text;
}

Error Shard::in_users_terms(Error error) const {
    for (std::string* text : {&error.message, &error.detail, &error.hint}) *text = in_users_terms(*text);
    return error;
}

void in_users_terms(const Shard& shard, Action action) {
    try {
        action();
    } catch (const Error& error) {
        throw shard.in_users_terms(error);
    }
}

}  // namespace loadguard
