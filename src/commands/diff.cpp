// loadguard.diff() and loadguard.diff_summary(): what one load changed, or would change.
#include "catalog/file_log.hpp"
#include "catalog/lost_rows.hpp"
#include "catalog/withdrawn.hpp"
#include "commands/approve.hpp"
#include "commands/diff_rows.hpp"
#include "commands/readers.hpp"
#include "load/relations_read.hpp"
#include "pg/function.hpp"
#include "pg/result_set.hpp"
#include "upgrade/old_catalog.hpp"

extern "C" {
#include "access/xact.h"
}

namespace loadguard {
namespace {

void require_change(const PastLoad& load) {
    if (load.action == "erase") {
        throw refusal(format("{} was an erasure, of which nothing is kept", load.label()),
                      "Its counts are in loadguard.load_log.");
    }
    if (load.status != "succeeded" && !load.is_held()) {
        throw refusal(format("{} has no change to show: its status is {}", load.label(), load.status),
                      "See its message in loadguard.load_log.");
    }
    if (!load.is_held()) require_same_key(load);
}

DiffRows describe_diff(const PastLoad& load, bool is_summary, Snapshot snapshot) {
    const TableDesc desc(load.target.relation, NoLock);
    DiffRows diff{load.inserted_rows(), load.stamped_at, load.known_columns(desc, desc.names()), std::nullopt,
                  is_summary};
    if (load.is_held()) {
        diff.may_be_partial = may_have_read_partial_events(load.target);
        diff.held_columns = load.known_columns(
            desc, joined(require_held(load, as_reader_of, snapshot).written_columns, load.target.key));
    }
    return diff;
}

// Purging may have taken any version that the load ended, but an insert only once a later load had ended it.
void require_not_purged(const PastLoad& load, bool lacks_rows) {
    if (load.is_held() || !(lacks_rows || load.changes() > load.counts.inserted) || !may_be_purged(load))
        return;
    throw refusal(format("the history of {} has been purged", load.label()),
                  "Its counts are in loadguard.load_statistics.");
}

void warn_of_lost_rows(const PastLoad& load, Snapshot snapshot) {
    if (!has_lost_rows_since_load(load.target, load.ended_at, snapshot)) return;
    pg::warn(
        Error(ERRCODE_WARNING,
              format("the diff of {} may be incomplete, as rows have since left the table without history",
                     load.label()))
            .with_detail(kLostRowsDetail));
}

// A load that needs new columns holds no rows, as the table has no place for them. So it is repeated as by
// approve, read like any applied load, and rolled back.
PastLoad read_by_repeating(int64 load_id, bool is_summary, pg::RowStore& rows) {
    require_primary("show the change of a load that needs new columns");
    const auto read = [&](const Job& job, const Counts&) {
        Strings columns = job.desc.names();
        columns.erase(std::remove_if(columns.begin(), columns.end(), is_row_column), columns.end());
        const DiffRows diff{
            {job.load_id, std::nullopt, false}, job.instant, columns, std::nullopt, is_summary};
        pg::call(CommandCounterIncrement);
        SnapshotData with_change = pg::with_own_writes(job.snapshot);
        rows.clear();
        gather(job.target, diff, &with_change, rows);
    };
    std::optional<PastLoad> load;
    const std::optional<Error> error = pg::rehearse(
        [&] { inspect_approval(load.emplace(load_to_steer(load_id)), Admission::OfCaller, read); });
    if (error && error->sqlstate == ERRCODE_OBJECT_IN_USE) {
        throw Error(*error).with_hint(
            "The load needs new columns, which its diff adds for a moment. Copy the diff into a temporary "
            "table, and join that.");
    }
    if (error) throw Error(*error);
    return *load;
}

PastLoad read_stored(int64 load_id, bool is_summary, pg::RowStore& rows) {
    pg::Moment moment(relations_read(readable_target(table_of_load(load_id))));
    Snapshot snapshot = moment.snapshot();
    PastLoad load(load_id, snapshot);
    require_change(load);
    gather(load.target, describe_diff(load, is_summary, snapshot), snapshot, rows);
    require_not_purged(load, !is_summary && rows.size() < load.changes());
    warn_of_lost_rows(load, snapshot);
    return load;
}

void note_uncounted(const PastLoad& load) {
    const Counts& counts = load.counts;
    if (counts.inserted + counts.deleted == 0) return;
    pg::notice(format("load {} has {} and {} beside the {} counted here", load.id,
                      counted(counts.inserted, "insert"), counted(counts.deleted, "delete"),
                      counted(counts.updated, "update")),
               format("See them with SELECT * FROM loadguard.diff({}).", load.id));
}

PastLoad read_diff(int64 load_id, bool is_summary, pg::RowStore& rows) {
    require_current_catalog();
    const Oid table = table_of_load(load_id);
    require_privileges(table, ACL_SELECT);
    if (read_withdrawn(holder_of(load_id))) return read_by_repeating(load_id, is_summary, rows);
    std::optional<PastLoad> load;
    between_loads(table, [&] { load = read_stored(load_id, is_summary, rows); });
    return *load;
}

void show_diff(int64 load_id, bool is_summary, pg::ResultSet& result) {
    pg::RowStore rows(DiffRows::fields_of(is_summary));
    const PastLoad load = read_diff(load_id, is_summary, rows);
    pg::Query sorted(
        is_summary
            ? "SELECT name, sum(changed)::bigint FROM diff WHERE changed > 0 GROUP BY 1 ORDER BY 2 DESC, 1"
            : "SELECT operation, key, changes FROM diff ORDER BY key, place");
    result.add_all(sorted.with("diff", rows));
    if (is_summary) note_uncounted(load);
}

Datum diff_for_sql(FunctionCallInfo call_info, bool is_summary) {
    const int64 load_id = DatumGetInt64(pg::Arguments(call_info).required("load_id"));
    pg::ResultSet result(call_info);
    pg::with_scratch([&] { show_diff(load_id, is_summary, result); });
    return 0;
}

}  // namespace

SQL_FUNCTION(loadguard_diff) { return diff_for_sql(fcinfo, false); }

SQL_FUNCTION(loadguard_diff_summary) { return diff_for_sql(fcinfo, true); }

}  // namespace loadguard
