#include "commands/dependencies.hpp"

#include "catalog/option_log.hpp"
#include "catalog/target.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"

namespace loadguard {

namespace {

std::set<Oid> reachable(std::vector<Oid> tables, const std::map<Oid, std::vector<Oid>>& edges) {
    std::set<Oid> reached;
    for (size_t next = 0; next < tables.size(); next++) {
        pg::check_for_interrupts();
        const auto found = edges.find(tables[next]);
        if (found == edges.end()) continue;
        for (const Oid table : found->second) {
            if (reached.insert(table).second) tables.push_back(table);
        }
    }
    return reached;
}

}  // namespace

Dependencies Dependencies::read(Kinds kinds) {
    Dependencies all;
    pg::catalog(
        "SELECT DISTINCT target, depends_on FROM loadguard.all_dependencies WHERE $1 OR kind <> 'foreign_key'"
        " ORDER BY 1, 2",
        {kinds == Kinds::All}, [&](pg::Row row) {
            all.depends_on_[row.as_oid(0)].push_back(row.as_oid(1));
            all.dependents_[row.as_oid(1)].push_back(row.as_oid(0));
        });
    return all;
}

std::set<Oid> Dependencies::upstream_of(const std::vector<Oid>& tables) const {
    return reachable(tables, depends_on_);
}

std::set<Oid> Dependencies::downstream_of(const std::vector<Oid>& tables) const {
    return reachable(tables, dependents_);
}

const std::vector<Oid>& Dependencies::direct(Oid table) const {
    static const std::vector<Oid> kNone;
    const auto found = depends_on_.find(table);
    return found == depends_on_.end() ? kNone : found->second;
}

std::vector<Oid> Dependencies::nearest_among(Oid table, const std::set<Oid>& tables) const {
    std::vector<Oid> nearest, reached = {table};
    std::set<Oid> seen = {table};
    for (size_t next = 0; next < reached.size(); next++) {
        pg::check_for_interrupts();
        for (const Oid upstream : direct(reached[next])) {
            if (seen.insert(upstream).second)
                (tables.count(upstream) > 0 ? nearest : reached).push_back(upstream);
        }
    }
    return nearest;
}

std::vector<Oid> Dependencies::path(Oid from, Oid to) const {
    std::map<Oid, Oid> reached_from;
    std::vector<Oid> reached = {from};
    for (size_t next = 0; next < reached.size(); next++) {
        pg::check_for_interrupts();
        for (const Oid upstream : direct(reached[next])) {
            if (reached_from.emplace(upstream, reached[next]).second) reached.push_back(upstream);
        }
    }
    std::vector<Oid> steps;
    if (reached_from.count(to) == 0) return steps;
    for (Oid step = to; step != from; step = reached_from.at(step)) steps.insert(steps.begin(), step);
    return steps;
}

void Dependencies::require_no_cycle(Oid table, Oid other) const {
    std::vector<Oid> cycle = path(table, other);
    const std::vector<Oid> back = path(other, table);
    if (cycle.empty() || back.empty()) return;
    append(cycle, back);
    throw Error(ERRCODE_INVALID_RECURSION,
                format("dependency cycle: {} depends on {}", pg::qualified_name(table),
                       join(strings_of(cycle, pg::qualified_name), ", which depends on ")))
        .with_hint(
            "See loadguard.dependencies. Remove one of these, or queue the tables in separate batches.");
}

std::vector<Oid> Dependencies::in_order(const std::vector<Oid>& tables) const {
    const std::set<Oid> members(tables.begin(), tables.end());
    std::vector<Oid> ordered;
    std::set<Oid> begun, placed;
    const auto place = [&](Oid table, const auto& recurse) -> void {
        if (!begun.insert(table).second) return;
        pg::call(check_stack_depth);
        for (const Oid upstream : nearest_among(table, members)) {
            if (begun.count(upstream) > placed.count(upstream)) require_no_cycle(upstream, table);
            recurse(upstream, recurse);
        }
        placed.insert(table);
        ordered.push_back(table);
    };
    for (const Oid table : tables) place(table, place);
    return ordered;
}

namespace {

struct Declaration {
    Target target, depends_on;
};

Declaration declaration_of(FunctionCallInfo call_info) {
    const pg::Arguments arguments(call_info);
    const Oid target = arguments.required_relation("target");
    const Oid depends_on = arguments.required_relation("depends_on");
    require_primary("change a dependency");
    require_owner(target);
    lock_target(target);
    return {require_target(target), require_target(depends_on)};
}

}  // namespace

SQL_FUNCTION(loadguard_add_dependency) {
    const auto [target, depends_on] = declaration_of(fcinfo);
    if (target.id == depends_on.id) {
        throw Error(ERRCODE_INVALID_RECURSION,
                    format("dependency cycle: {} cannot depend on itself", target.name))
            .with_hint("Name the table that must be loaded first.");
    }
    // A dependent holds back the purging of history, which is not for a stranger to do.
    require_privileges(depends_on.relation, ACL_SELECT);
    if (pg::catalog("INSERT INTO loadguard.declared_dependencies VALUES ($1, $2) ON CONFLICT DO NOTHING",
                    {target.id, depends_on.id}) > 0)
        log_option_change(target, "dependency", std::nullopt, depends_on.name);
    Dependencies::read().require_no_cycle(target.relation, depends_on.relation);
    PG_RETURN_VOID();
}

SQL_FUNCTION(loadguard_remove_dependency) {
    const auto [target, depends_on] = declaration_of(fcinfo);
    if (pg::catalog("DELETE FROM loadguard.declared_dependencies WHERE target_id = $1 AND depends_on_id = $2",
                    {target.id, depends_on.id}) == 0) {
        throw Error(ERRCODE_UNDEFINED_OBJECT,
                    format("no dependency of {} on {} was declared", target.name, depends_on.name))
            .with_hint("One that comes from a source or a foreign key goes only with it.");
    }
    log_option_change(target, "dependency", depends_on.name, std::nullopt);
    PG_RETURN_VOID();
}

}  // namespace loadguard
