#include "citus/references.hpp"

#include "pg/names.hpp"
#include "pg/packing.hpp"
#include "validate/referencing_rows.hpp"

namespace loadguard {
namespace {

bool has_action(const ForeignKey& key) {
    return alters_children(key.on_delete) || alters_children(key.on_update);
}

std::optional<std::string> registered_within_any_reach(const ForeignKey& key) {
    std::optional<std::string> name;
    if (alters_children(key.on_delete))
        name = registered_within_reach(CatalogAccess::this_server(), key, true);
    if (!name && alters_children(key.on_update))
        name = registered_within_reach(CatalogAccess::this_server(), key, false);
    return name;
}

}  // namespace

References::References(const Job& job, const ShardKey& key) : job_(job) {
    for (const ForeignKey& outgoing : job.triggers.outgoing) neighbours_.push_back(outgoing.parent);
    for (const Oid table : referencing_tables(job.triggers)) {
        if (!key.is_reference()) neighbours_.push_back(table);
        if (const std::optional<Target> registered = find_target(table)) registered_.push_back(*registered);
    }
    for (const ForeignKey& incoming : job.triggers.incoming) {
        if (key.is_reference() && incoming.child != job.desc.id) remote_keys_.push_back(incoming);
    }
}

void References::describe(Opening& opening) const {
    opening.registered = strings_of(registered_, [](const Target& target) { return target.name; });
    for (const ForeignKey& key : remote_keys_) {
        opening.remote_keys.push_back({key.name, pg::qualified_name(key.child), key.parent_names(),
                                       key.on_delete, key.on_update, key.deferrable,
                                       registered_within_any_reach(key)});
    }
}

void References::prepare_for(bool deletes, bool updates, Transit& transit) {
    if (!(deletes || updates) || std::exchange(is_prepared_, true)) return;
    // Their loads must wait, or one could add a referencing row that the shards cannot see.
    if (any_of(job_.triggers.incoming, has_action)) {
        for (const Target& target : registered_) lock_target(target.relation, ShareLock);
    }
    const auto is_in_key = [&](const std::string& name) { return contains(job_.target.key, name); };
    for (int index = 0; index < count_of(remote_keys_); index++) {
        // An update gives up a value of the key only by spelling it otherwise, which text keys may.
        const ForeignKey& key = remote_keys_[index];
        if (deletes || !all_of(key.parent_names(), is_in_key) || alters_children(key.on_update))
            send_referenced(index, transit);
    }
    transit.flush();
}

// There are no more of these than the reference table has rows.
void References::send_referenced(int index, Transit& transit) const {
    const ForeignKey& key = remote_keys_[index];
    pg::Fields fields;
    Strings values;
    for (const ForeignKey::Part& part : key.parts) {
        fields.push_back({part.parent.name, pg::call(getBaseType, part.parent.type)});
        values.push_back(
            format("{}::{}", pg::quote_name(part.child.name), pg::type_sql(fields.back().type, -1)));
    }
    pg::RowStore referenced(fields);
    pg::Query query(format("SELECT DISTINCT {} FROM {}", join(values), pg::qualified_name(key.child)));
    as_owner_of(key.child, [&] { query.into(referenced); });
    const Packer packer(fields);
    referenced.for_each([&](pg::Row row) { transit.send(referenced_rows(index), "0", packer.pack(row)); });
    referenced.clear();
}

}  // namespace loadguard
