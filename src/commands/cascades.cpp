#include "commands/cascades.hpp"

#include "pg/names.hpp"
#include "validate/referencing_rows.hpp"

namespace loadguard {
namespace {

// A query for each row, as the server's own action runs: two owners cannot share a join, nor can Citus join a
// RowStore.
bool is_referenced(const TableDesc& desc, const Match& match, const ForeignKey& key) {
    const auto of_row = [](const std::string& name) { return "t." + pg::quote_name(name); };
    pg::Fields fields;
    Strings placeholders;
    for (const ForeignKey::Part& part : key.parts) {
        fields.push_back(part.parent);
        placeholders.push_back(format("${}", match.params().size() + fields.size()));
    }
    pg::RowStore given_up(fields);
    pg::Query erased(format("SELECT {} FROM {} t WHERE {}", join(strings_of(key.parent_names(), of_row)),
                            only_sql(key.parent), match.condition("t")),
                     match.params());
    as_owner_of(desc.id, [&] { erased.into(given_up); });

    const bool is_own_table = pg::partition_root(key.child) == desc.id;
    const std::string survivor =
        format("SELECT FROM {} t WHERE {} AND ({}) IS NOT TRUE LIMIT 1", only_sql(key.child),
               key.match_sql(placeholders, strings_of(key.child_names(), of_row)),
               is_own_table ? match.condition("t") : "false");
    bool found = false;
    given_up.for_each([&](pg::Row row) {
        if (found) return;
        std::vector<pg::Param> params = match.params();
        for (int i = 0; i < count_of(fields); i++)
            params.emplace_back(fields[i].type, row.values[i], row.nulls[i]);
        as_owner_of(key.child, [&] { found = pg::Query(survivor, params).has_rows(); });
    });
    return found;
}

}  // namespace

void require_no_registered_cascade(const TableDesc& desc, const Match& match) {
    for (const ForeignKey& key : Triggers(desc.id).incoming) {
        if (!alters_children(key.on_delete)) continue;
        const std::optional<std::string> registered =
            registered_within_reach(CatalogAccess::this_server(), key, true);
        if (!registered) continue;
        // Its loads must wait, or one could add a referencing row that this check cannot see.
        lock_target(pg::find_relation(*registered), ShareLock);
        if (!is_referenced(desc, match, key)) continue;
        const std::string child = pg::qualified_name(pg::partition_root(key.child));
        throw Error(ERRCODE_FOREIGN_KEY_VIOLATION,
                    format("cannot erase from {}, as foreign key \"{}\" would alter {} behind its history",
                           desc.name, key.name, *registered))
            .with_hint(format("First erase the referencing rows from {}{}.", *registered,
                              child == *registered ? "" : ", and delete those of " + child));
    }
}

}  // namespace loadguard
