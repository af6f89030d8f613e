#include "store/deferred.hpp"

#include "pg/names.hpp"

extern "C" {
#include "commands/trigger.h"
#include "nodes/makefuncs.h"
}

namespace loadguard {
namespace {

// SET CONSTRAINTS is undone only by a rollback. NIL stands for all constraints.
std::optional<Error> check_now(List* constraints) {
    return pg::rehearse([&] {
        pg::call([&] {
            ConstraintsSetStmt* immediate = makeNode(ConstraintsSetStmt);
            immediate->constraints = constraints;
            AfterTriggerSetState(immediate);
        });
    });
}

List* own_constraints(const Triggers& triggers) {
    Strings ids = strings_of(triggers.deferrable_constraints, [](Oid id) { return std::to_string(id); });
    std::vector<std::pair<std::string, std::string>> names;
    pg::Query(
        "SELECT n.nspname::text, c.conname::text FROM pg_constraint c JOIN pg_namespace n ON n.oid = "
        "c.connamespace"
        " WHERE c.oid = ANY ($1::oid[]) AND has_schema_privilege(n.oid, 'USAGE')",
        {ids})
        .for_each([&](pg::Row row) { names.emplace_back(row.as_text(0), row.as_text(1)); });
    List* list = NIL;
    for (const auto& name : names) {
        list = pg::call([&] {
            return lappend(list, makeRangeVar(pstrdup(name.first.c_str()), pstrdup(name.second.c_str()), -1));
        });
    }
    return list;
}

}  // namespace

void checking_deferred(const Job& job, Action write) {
    if (!job.triggers.any) return write();
    // A trigger may write any table. But the caller may have checks of its own pending, which are not due
    // yet.
    const bool can_check_all = !check_now(NIL);
    write();
    List* constraints = can_check_all ? NIL : own_constraints(job.triggers);
    if (!can_check_all && constraints == NIL) return;
    if (const std::optional<Error> violation = check_now(constraints)) throw Error(*violation);
}

}  // namespace loadguard
