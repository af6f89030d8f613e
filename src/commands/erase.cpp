// loadguard.erase(): removing rows from a target and all its artefacts, for good.
#include "catalog/load_ids.hpp"
#include "catalog/option_log.hpp"
#include "catalog/watch.hpp"
#include "catalog/withdrawn.hpp"
#include "commands/cascades.hpp"
#include "commands/erased_batch.hpp"
#include "commands/erasure.hpp"
#include "load/driver.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "pg/result_set.hpp"
#include "table/identity.hpp"
#include "upgrade/upgrade.hpp"

extern "C" {
#include "storage/lmgr.h"
}

namespace loadguard {
namespace {

void update_state(const Target& target, const Erased& erased, const std::vector<int64>& batch) {
    TargetState state = read_state(target.id);
    state.target_rows = std::max<int64>(state.target_rows - erased.from_target, 0);
    // After a reset, a later load may have started further back than the first.
    for (const int64 load_id : batch) rewind_to_before(target, load_id, state.progress);
    const OptionChanges changes(target);
    write_state(target.id, state);
    changes.log();
    if (!batch.empty() || !state.progress.watermark || erased.from_target == 0) return;
    pg::notice(format("the watermark of {} stays, so loads will not read the erased rows again", target.name),
               "To load corrected ones, call loadguard.reset_bookmark.");
}

Erased erase(const Target& target, const std::string& object) {
    adapter().require_placed(target);
    const TableDesc desc(target.relation, NoLock);
    const Match match(target, desc, object, "match");
    require_no_registered_cascade(desc, match);
    const std::vector<int64> batch = loads_of_batch(target, desc, match);
    Erased erased;
    if (is_remote(target.relation)) {
        adapter().erase(target, object, erased);
    } else {
        erased = erase_rows(target, object, false);
    }
    update_state(target, erased, batch);
    if (!batch.empty()) warn_of_erased_batch(target, batch, erased.from_target);
    const auto from = [&](Artefact artefact) { return erased.from_artefacts[static_cast<int>(artefact)]; };
    if (erased.from_target + from(Artefact::History) + from(Artefact::Reject) > 0) note_erasure(target);
    return erased;
}

void log_erasure(LogEntry entry, const Strings& removals) {
    entry.load_id = next_load_id();
    entry.action = "erase";
    entry.mode = "incremental";
    entry.status = Status::Succeeded;
    entry.counts.target_rows = read_state(entry.target_id).target_rows;
    entry.message = removals.empty() ? "no row matched" : "erased " + join(removals);
    finish_entry(entry);
}

}  // namespace

SQL_FUNCTION(loadguard_erase) {
    const pg::Arguments arguments(fcinfo);
    Request request;
    request.target = arguments.required_relation("target");
    require_primary("erase rows");
    require_owner(request.target);
    require_privileges(request.target, ACL_SELECT | ACL_DELETE);
    lock_target(request.target);
    pg::call(LockRelationOid, request.target, RowExclusiveLock);
    Target target = require_target(request.target);
    upgrade_artefacts(target);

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
    pg::with_scratch([&] { erased = erase(target, match); });
    // No row can be taken out of a file that is kept for approve.
    forget_withdrawn_files(target.id);
    report(target.relation, erased.from_target);
    for (const ArtefactInfo& table : kArtefacts) {
        if (table.holds_rows() && table.artefact != Artefact::Tombstone &&
            target.artefact(table.artefact) != InvalidOid)
            report(target.artefact(table.artefact), erased.from_artefacts[static_cast<int>(table.artefact)]);
    }
    if (const int64 tombstones = erased.from_artefacts[static_cast<int>(Artefact::Tombstone)];
        tombstones > 0 && removals.empty())
        removals.push_back(counted(tombstones, "remembered delete"));
    entry.counts.deleted = erased.from_target;
    log_erasure(entry, removals);
    PG_RETURN_VOID();
}

}  // namespace loadguard
