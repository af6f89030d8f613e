#include "commands/erased_batch.hpp"

#include <set>

#include "catalog/artefacts.hpp"
#include "catalog/file_log.hpp"
#include "pg/names.hpp"
#include "source/matching.hpp"
#include "source/watermark.hpp"
#include "store/version_queries.hpp"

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

}  // namespace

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

void warn_of_erased_batch(const Target& target, const std::vector<int64>& batch, int64 target_rows_erased) {
    if (target.mode == "incremental") warn_of_retried_rows(target, batch);
    if (target.is_psa) return warn_of_later_loads(target, batch);
    if (target_rows_erased > 0) warn_of_partial_events(target);
}

}  // namespace loadguard
