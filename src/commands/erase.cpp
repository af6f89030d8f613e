// loadguard.erase(): removing rows from a target and all its artefacts, for good.
#include <set>

#include "catalog/file_log.hpp"
#include "catalog/load_ids.hpp"
#include "catalog/option_log.hpp"
#include "catalog/watch.hpp"
#include "catalog/withdrawn.hpp"
#include "commands/cascades.hpp"
#include "commands/erasure.hpp"
#include "load/driver.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "pg/result_set.hpp"
#include "source/matching.hpp"
#include "source/watermark.hpp"
#include "store/version_queries.hpp"
#include "table/identity.hpp"
#include "upgrade/upgrade.hpp"

extern "C" {
#include "storage/lmgr.h"
}

namespace loadguard {
namespace {

// The rejects or remembered deletes, as rows of the target. A held load closes its own, and is left out.
std::string rows_of_loads_sql(const Target& target, const TableDesc& desc, Artefact artefact) {
    Positions columns = all_columns(desc);
    columns.erase(columns.begin() + desc.position_of(kRowLoadId));
    return format(
        "(SELECT {}, _lg_load AS row_load_id FROM {} a WHERE _lg_load IS DISTINCT FROM _lg_closed_by)",
        desc.column_list(columns),
        artefact_rows_sql(target, desc, artefact,
                          {"load_id AS _lg_load", "resolved_by_load_id AS _lg_closed_by"}));
}

// If the match is a batch, the loads that wrote any of it, oldest first. A person's rows must not be read
// again.
std::vector<int64> loads_of_batch(const Target& target, const TableDesc& desc, const Match& match) {
    const auto names_batch = [&](const std::string& name) {
        return is_row_column(name) || (target.is_psa && is_control_column(name));
    };
    if (!any_of(desc.names(match.columns()), names_batch)) return {};
    std::set<int64> loads;
    const auto add = [&](const std::string& rows) {
        pg::Query(format("SELECT DISTINCT row_load_id::bigint FROM {} t WHERE row_load_id IS NOT NULL AND {}",
                         rows, match.condition("t")),
                  match.params())
            .for_each([&](pg::Row row) { loads.insert(row.as_int64(0)); });
    };
    as_owner_of(desc.id, [&] {
        add(only_sql(desc.id));
        // A load may have no row left in the target.
        if (target.artefact(Artefact::History) != InvalidOid) add(history_rows_sql(target, desc));
        for (const Artefact artefact : {Artefact::Reject, Artefact::Tombstone}) {
            if (target.artefact(artefact) != InvalidOid) add(rows_of_loads_sql(target, desc, artefact));
        }
    });
    return {loads.begin(), loads.end()};
}

// A PSA's load drops the records that repeat stored ones, and fills partial ones from them.
void warn_of_later_loads(const Target& psa, const std::vector<int64>& batch) {
    if (pg::catalog("SELECT FROM loadguard.loads WHERE target_id = $1 AND load_id > $2"
                    " AND load_id <> ALL ($3::bigint[]) AND status = 'succeeded' AND action <> 'erase'"
                    " AND (rows_unchanged > 0 OR $4) LIMIT 1",
                    {psa.id, batch.front(), strings_of(batch, to_piece<int64>),
                     may_have_read_partial_events(psa)}) == 0)
        return;
    pg::warn(
        Error(ERRCODE_WARNING, format("later loads of {} were compared with the erased batch", psa.name))
            .with_detail("They did not store what repeated its records, and filled partial events from them.")
            .with_hint("Erase those loads too, and load their data again."));
}

// A keyed table's row goes whole, with the values that earlier loads gave it.
void warn_of_partial_events(const Target& target) {
    if (!may_have_read_partial_events(target)) return;
    pg::warn(
        Error(ERRCODE_WARNING, format("partial events cannot fill the erased rows of {} again", target.name))
            .with_hint("Load whole rows for those keys. To take a load back and keep the rows, use "
                       "loadguard.undo."));
}

// If the log lacks that load, to the beginning.
void rewind_to_before(const Target& target, int64 load_id, Progress& progress) {
    Progress before = progress.restarted();
    pg::catalog(
        "SELECT bookmark_before, watermark_before FROM loadguard.loads WHERE load_id = $1 AND target_id = $2",
        {load_id, target.id}, [&](pg::Row row) {
            before.bookmark_at = row.optional_int64(0).value_or(DT_NOBEGIN);
            before.watermark = row.optional_text(1);
        });
    rewind(target, progress, before);
    progress = before;
}

// A retried row was read by the load that rejected it. Going back that far unasked could bring back rows that
// have been erased since.
void warn_of_retried_rows(const Target& target, const std::vector<int64>& batch) {
    if (target.artefact(Artefact::Reject) == InvalidOid) return;
    pg::Query closed(format("SELECT FROM ONLY {} WHERE resolved_by_load_id = ANY ($1::bigint[])"
                            " AND load_id <> ALL ($1::bigint[]) LIMIT 1",
                            target.artefact_name(Artefact::Reject)),
                     {strings_of(batch, to_piece<int64>)});
    bool has_closed_rejects = false;
    as_owner_of(target.relation, [&] { has_closed_rejects = closed.has_rows(); });
    if (!has_closed_rejects) return;
    pg::warn(
        Error(
            ERRCODE_WARNING,
            format("the erased batch closed earlier rejects of {}, so any rows that it retried are gone too",
                   target.name))
            .with_hint(format("To load those again, set their resolved_by_load_id in {} to NULL, and call "
                              "loadguard.retry_rejects.",
                              target.artefact_name(Artefact::Reject))));
}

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
    if (!batch.empty() && target.mode == "incremental") warn_of_retried_rows(target, batch);
    if (!batch.empty() && target.is_psa) warn_of_later_loads(target, batch);
    if (!batch.empty() && !target.is_psa && erased.from_target > 0) warn_of_partial_events(target);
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
