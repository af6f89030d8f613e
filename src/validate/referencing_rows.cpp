#include "validate/referencing_rows.hpp"

#include <tuple>

#include "catalog/target.hpp"
#include "pg/names.hpp"
#include "pg/partition_tree.hpp"

extern "C" {
#include "nodes/parsenodes.h"
}

namespace loadguard {
namespace {

// A foreign key's action on the rows that reference a deleted or an updated row.
struct Reaction {
    ForeignKey key;
    bool to_delete;

    char action() const { return to_delete ? key.on_delete : key.on_update; }
    bool deletes() const { return to_delete && action() == FKCONSTR_ACTION_CASCADE; }

    // The actions that this one's own deletes or updates set off.
    std::vector<Reaction> next() const {
        const Strings updated = key.child_names();
        std::vector<Reaction> reactions;
        for (const ForeignKey& further : Triggers(key.child).incoming) {
            const Reaction reaction{further, deletes()};
            const bool set_off = deletes() || any_of(further.parent_names(), [&](const std::string& name) {
                                     return contains(updated, name);
                                 });
            if (set_off && alters_children(reaction.action())) reactions.push_back(reaction);
        }
        return reactions;
    }
};

std::optional<std::string> registered_child(CatalogAccess& catalog, const ForeignKey& key) {
    return key.remote ? key.remote->registered : catalog.registered_name(pg::partition_root(key.child));
}

std::optional<std::string> first_registered(CatalogAccess& catalog, const Reaction& reaction,
                                            std::set<std::pair<Oid, bool>>& tried) {
    if (!tried.emplace(reaction.key.id, reaction.to_delete).second) return std::nullopt;
    if (auto name = registered_child(catalog, reaction.key)) return name;
    for (const Reaction& next : reaction.next()) {
        if (auto name = first_registered(catalog, next, tried)) return name;
    }
    return std::nullopt;
}

std::string references_sql(const ForeignKey& key) {
    const auto of_child = [](const std::string& name) { return "r." + pg::quote_name(name); };
    return key.match_sql(numbered_values("g.", key.parts.size()), strings_of(key.child_names(), of_child));
}

class ReactionWalk {
public:
    ReactionWalk(CatalogAccess& catalog, Callback<void(int64, const std::string&)> found)
        : catalog_(catalog), found_(found) {}

    void follow(const Reaction& reaction, const pg::RowStore& given_up) {
        if (given_up.empty() || !registered_within_reach(catalog_, reaction.key, reaction.to_delete)) return;
        pg::call(check_stack_depth);
        if (const std::optional<std::string> registered = registered_child(catalog_, reaction.key)) {
            // Its loads must wait, or one could add a referencing row that this check cannot see.
            lock_target(pg::partition_root(reaction.key.child), ShareLock);
            return find_referenced(reaction.key, given_up,
                                   [&](pg::Row row) { found_(row.as_int64(0), *registered); });
        }
        for (const Reaction& next : reaction.next()) {
            pg::RowStore given_up_next(reference_fields(next.key, true));
            collect(reaction, given_up, next, given_up_next);
            follow(next, given_up_next);
            given_up_next.clear();
        }
    }

private:
    // The values that the rows which `reaction` alters give up under `next`.
    void collect(const Reaction& reaction, const pg::RowStore& given_up, const Reaction& next,
                 pg::RowStore& values) {
        const ForeignKey& key = reaction.key;
        const auto of_child = [](const std::string& name) { return "r." + pg::quote_name(name); };
        const std::string sql = format(
            "SELECT r.tableoid, r.ctid, g.number, {} FROM given_up g JOIN {} r ON {}",
            join(strings_of(next.key.parent_names(), of_child)), only_sql(key.child), references_sql(key));
        // Only a key met before can lead round in a circle.
        const bool may_circle = !keys_met_.insert(next.key.id).second;
        pg::as_role(pg::relation_owner(key.child), [&] {
            pg::Query(sql).with("given_up", given_up).for_each([&](pg::Row row) {
                ItemPointerData tid = row.as_tid(1);
                const Visit visit{next.key.id, row.as_int64(2), row.as_oid(0),
                                  ItemPointerGetBlockNumber(&tid),
                                  OffsetNumber{ItemPointerGetOffsetNumber(&tid)}};
                if (!may_circle || visits_.insert(visit).second) values.add(row.from(2));
            });
        });
    }

    using Visit = std::tuple<Oid, int64, Oid, BlockNumber, OffsetNumber>;

    CatalogAccess& catalog_;
    Callback<void(int64, const std::string&)> found_;
    std::set<Oid> keys_met_;
    std::set<Visit> visits_;
};

}  // namespace

pg::Fields reference_fields(const ForeignKey& key, bool at_parent) {
    pg::Fields fields = {{"number", INT8OID}};
    for (const ForeignKey::Part& part : key.parts) {
        fields.push_back(at_parent ? part.parent : part.child);
        fields.back().name = format("v{}", fields.size() - 2);
    }
    return fields;
}

bool alters_children(char action) {
    return action != FKCONSTR_ACTION_NOACTION && action != FKCONSTR_ACTION_RESTRICT;
}

void find_referenced(const ForeignKey& key, const pg::RowStore& given_up, pg::RowCallback found) {
    const std::string sql =
        format("SELECT * FROM given_up g WHERE EXISTS (SELECT FROM {} r WHERE {})",
               key.remote ? key.remote->rows_sql : only_sql(key.child), references_sql(key));
    pg::RowStore referenced(given_up.description());
    pg::as_role(pg::relation_owner(key.child),
                [&] { pg::Query(sql).with("given_up", given_up).into(referenced); });
    referenced.for_each(found);
    referenced.clear();
}

std::optional<std::string> registered_within_reach(CatalogAccess& catalog, const ForeignKey& key,
                                                   bool is_delete) {
    std::set<std::pair<Oid, bool>> tried;
    return first_registered(catalog, {key, is_delete}, tried);
}

void find_altering_registered(CatalogAccess& catalog, const ForeignKey& key, bool is_delete,
                              const pg::RowStore& given_up, Callback<void(int64, const std::string&)> found) {
    ReactionWalk(catalog, found).follow({key, is_delete}, given_up);
}

std::set<Oid> referencing_tables(const Triggers& triggers) {
    std::set<Oid> tables;
    std::vector<ForeignKey> keys = triggers.incoming;
    while (!keys.empty()) {
        const Oid child = keys.back().child;
        keys.pop_back();
        if (tables.count(child) != 0) continue;
        for (const Oid table : pg::partition_tree(child, AccessShareLock)) tables.insert(table);
        append(keys, Triggers(child).incoming);
    }
    return tables;
}

}  // namespace loadguard
