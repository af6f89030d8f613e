// loadguard.erase(): removing rows from a target and all its artefacts, for good.
#include "citus/cluster.hpp"
#include "citus/placement.hpp"
#include "citus/support.hpp"
#include "load/skeleton.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "pg/result_set.hpp"
#include "steer/erasure.hpp"

extern "C" {
#include "storage/lmgr.h"
}

namespace loadguard {
namespace {

Erased erase_on_shards(const Target& target, const std::string& match) {
    const Oid staging = target.artefact(Artefact::Staging);
    const bool stages_here = staging != InvalidOid && !distribution_of(staging);
    announce_writes(target);
    rehome_rejects(target);
    Cluster cluster(target, Cluster::Use::Write);
    Erased erased;
    for (const Erased& part : cluster.ask_all<Erased>(Task::Erase, ErasureOrder{match, stages_here}))
        erased.add(part);
    cluster.forget_keys();
    if (stages_here) erase_staged_rows(target, match, erased);
    return erased;
}

void log_erasure(LogEntry entry, const Strings& removals) {
    TargetState state = read_state(entry.target_id);
    state.target_rows = std::max<int64>(state.target_rows - entry.counts.deleted, 0);
    write_state(entry.target_id, state);
    entry.load_id = next_load_id();
    entry.action = "erase";
    entry.mode = "incremental";
    entry.status = Status::Succeeded;
    entry.counts.target_rows = state.target_rows;
    entry.message = removals.empty() ? "no row matched" : "erased " + join(removals);
    finish_entry(entry);
}

}  // namespace
}  // namespace loadguard

using namespace loadguard;

SQL_FUNCTION(loadguard_erase) {
    const pg::Arguments arguments(fcinfo);
    Request request;
    request.target = arguments.required_relation("target");
    require_primary("erase rows");
    require_owner(request.target);
    require_privileges(request.target, ACL_SELECT | ACL_DELETE);
    lock_target(request.target);
    pg::call(LockRelationOid, request.target, RowExclusiveLock);
    const Target target = require_target(request.target);

    LogEntry entry = new_entry(request, target);
    pg::ResultSet result(fcinfo);
    Strings removals;
    const pg::Row row = pg::Row::allocate(2);
    const auto report = [&](Oid table, int64 removed) {
        if (removed > 0)
            removals.push_back(format("{} from {}", counted(removed, "row"), pg::qualified_name(table)));
        row.set(0, ObjectIdGetDatum(table));
        row.set_int64(1, removed);
        result.add(row);
    };
    const std::string match = pg::value_text(arguments.required("match"), JSONBOID);
    Erased erased;
    pg::with_scratch([&] {
        require_placed(target);
        erased = distribution_of(target.relation) ? erase_on_shards(target, match)
                                                  : erase_rows(target, match, false);
    });
    report(target.relation, erased.from_target);
    for (const ArtefactInfo& table : kArtefacts) {
        if (table.holds_rows() && target.artefact(table.artefact) != InvalidOid)
            report(target.artefact(table.artefact), erased.from_artefacts[static_cast<int>(table.artefact)]);
    }
    entry.counts.deleted = erased.from_target;
    log_erasure(entry, removals);
    PG_RETURN_VOID();
}
