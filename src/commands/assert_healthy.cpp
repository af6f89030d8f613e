// loadguard.assert_healthy(): one answer for a monitor.
#include <map>
#include <set>

#include "catalog/target.hpp"
#include "commands/health.hpp"
#include "commands/relation_array.hpp"
#include "pg/function.hpp"

namespace loadguard {
namespace {

constexpr int kNotHealthy = MAKE_SQLSTATE('L', 'G', '0', '0', '3');

using HealthByTable = std::map<Oid, const TableHealth*>;

std::string blockers_of(const TableHealth& table, const HealthByTable& all) {
    Strings names;
    for (const Oid upstream : table.blocked_by) {
        const TableHealth& root = *all.at(upstream);
        const std::string name = root.is_readable ? format("{} ({})", root.name, health_name(root.health))
                                                  : "a table that you may not read";
        if (!contains(names, name)) names.push_back(name);
    }
    return join(names);
}

std::string trouble_of(const TableHealth& table, const HealthByTable& all) {
    const std::string state = format("{} is {}", table.name, health_name(table.health));
    if (table.health == Health::Blocked) return format("{} by {}", state, blockers_of(table, all));
    if (table.health != Health::Late)
        return format("{}, as load {} {}", state, table.last_verdict.value().id,
                      status_name(table.last_verdict.value().status));
    return format("{}, as a load is expected every {} and {}", state, table.expect_every,
                  table.successes.empty()
                      ? "none has succeeded"
                      : format("the last succeeded at {}",
                               pg::call(timestamptz_to_str, table.successes.front().ended_at)));
}

// A line for each load that aborted or failed.
std::string messages_of(const Strings& load_ids) {
    Strings lines;
    pg::Query(
        "SELECT format('Load %s: %s', load_id, message) FROM loadguard.load_log"
        " WHERE load_id = ANY ($1::bigint[]) ORDER BY table_name",
        {load_ids})
        .for_each([&](pg::Row row) { lines.push_back(row.as_text(0)); });
    return join(lines, "\n");
}

std::optional<std::set<Oid>> named_tables(const pg::Arguments& arguments) {
    const std::optional<Datum> targets = arguments.get("targets");
    if (!targets) return std::nullopt;
    std::set<Oid> tables;
    for (const Oid table : relations_in(*targets)) {
        require_privileges(table, ACL_SELECT);
        tables.insert(require_target(table).relation);
    }
    return tables;
}

}  // namespace

SQL_FUNCTION(loadguard_assert_healthy) {
    const std::optional<std::set<Oid>> named = named_tables(pg::Arguments(fcinfo));
    const std::vector<TableHealth> tables = read_health();
    HealthByTable all;
    for (const TableHealth& table : tables) all[table.table] = &table;

    if (!named && !any_of(tables, [](const TableHealth& table) { return table.is_readable; })) {
        pg::warn(
            Error(ERRCODE_WARNING, "no table is checked, as there is no registered one that you may read")
                .with_hint("Grant the monitor SELECT on the tables, or name them."));
    }

    Strings troubles, load_ids;
    for (const TableHealth& table : tables) {
        if (!table.is_readable || (named && named->count(table.table) == 0)) continue;
        if (table.health == Health::Ok || table.health == Health::Paused) continue;
        troubles.push_back(trouble_of(table, all));
        if (table.health <= Health::Held) load_ids.push_back(to_piece(table.last_verdict.value().id));
    }
    if (troubles.empty()) PG_RETURN_VOID();
    throw Error(kNotHealthy, format("{} {} not healthy: {}", counted(count_of(troubles), "table"),
                                    troubles.size() == 1 ? "is" : "are", join(troubles, "; ")))
        .with_detail(messages_of(load_ids))
        .with_hint("See loadguard.status, and start with the tables that are not blocked.");
}

}  // namespace loadguard
