#include "commands/undone_rows.hpp"

#include "load/keyed_loader.hpp"
#include "store/stored_events.hpp"
#include "store/version_queries.hpp"

namespace loadguard {
namespace {

// The query gives a count of rows that have changed, and the latest load that changed one.
void add_touched(const Job& job, pg::Query& touched, Findings& findings) {
    pg::as_role(job.desc.owner, [&] {
        touched.under(job.snapshot).for_each([&](pg::Row row) {
            findings.touched += row.as_int64(0);
            findings.touched_by = std::max(findings.touched_by, row.optional_int64(1));
        });
    });
}

}  // namespace

std::unique_ptr<PreparedChange> UndoneRows::prepare(const Job& job, Findings& findings) const {
    auto change = std::make_unique<PreparedChange>(job.desc, job.desc.positions_of(columns));
    change->untracked = job.desc.positions_of(untracked_columns);
    read_rows(job, *change);
    pg::RowStore harmless({{"load_id", INT8OID}, {"writer", INT8OID}});
    read_harmless_writers(job, harmless);
    find_touched(job, *change, harmless, findings);
    find_touched_keyless(job, *change, harmless, findings);
    return change;
}

void UndoneRows::read_rows(const Job& job, PreparedChange& change) const {
    pg::RowStore inserts(job.desc.fields());
    inserted.find(job.target, job.desc, job.catalog, job.snapshot, inserts);
    pg::Query ended(
        format("SELECT * FROM {} h WHERE _lg_ended_load = $1", history_rows_sql(job.target, job.desc)),
        {inserted.load_id});
    const auto bring_back = [&](pg::Row version) {
        const bool was_deleted = version.as_text(job.desc.width() + 1) == "delete";
        change.add({version, {}}, was_deleted ? PreparedChange::kInsert : PreparedChange::kUpdate);
    };
    pg::as_role(job.desc.owner,
                [&] { ended.under(job.snapshot).planned(pg::Planning::ByIndex).for_each(bring_back); });
    inserts.for_each([&](pg::Row row) {
        change.add({row, {}, EventKind::Absence}, PreparedChange::kDelete);
    });
    inserts.clear();
}

void UndoneRows::conclude(const Job& job) const {
    const Key key = require_key(job.target, job.desc);
    const Reversed load{inserted.load_id, is_of_undo, harmless_loads};
    // A later load may have brought any other key.
    reverse_closings(job, Artefact::Reject, load, key, is_latest ? nullptr : &job.prepared->rows);
    reverse_closings(job, Artefact::Tombstone, load, key, nullptr);
}

// A write by hand leaves no history and no stamp, but gives the row another xmin.
void UndoneRows::read_harmless_writers(const Job& job, pg::RowStore& harmless) const {
    const pg::Row load = pg::Row::allocate(2);
    for (const int64 load_id : harmless_loads) {
        const std::optional<int64> writer = job.catalog.trace_of(load_id, job.desc.id).writer;
        load.set_int64(0, load_id);
        writer ? load.set_int64(1, *writer) : load.set_null(1);
        harmless.add(load);
    }
}

void UndoneRows::find_touched(const Job& job, const PreparedChange& change, const pg::RowStore& harmless,
                              Findings& findings) const {
    const Key key = require_key(job.target, job.desc);
    // A later delete that found no row has changed the key too.
    const std::string key_columns = job.desc.column_list(key.columns());
    const std::string history = format(
        "(SELECT {}, _lg_ended_load FROM {} h WHERE row_deleted_at > $1 UNION ALL SELECT {}, _lg_load FROM "
        "{} d"
        " WHERE _lg_closed_by IS NULL AND _lg_event ? 'kind' AND (_lg_event ->> 'arrived_at')::bigint > $2)",
        key_columns, history_rows_sql(job.target, job.desc), key_columns,
        artefact_rows_sql(job.target, job.desc, Artefact::Tombstone,
                          {"load_id AS _lg_load", "resolved_by_load_id AS _lg_closed_by", "_lg_event"}));
    pg::Query touched(
        format("SELECT count(*), max(greatest(h.load_id, CASE WHEN w.load_id IS NULL THEN t.load_id END)) "
               "FROM prepared p"
               " LEFT JOIN LATERAL (SELECT t.row_load_id AS load_id, t.xmin::text::bigint AS writer FROM {} "
               "t WHERE {} LIMIT 1) t ON true"
               " LEFT JOIN harmless w ON w.load_id = t.load_id"
               " LEFT JOIN LATERAL (SELECT h._lg_ended_load AS load_id FROM {} h WHERE {}"
               " AND h._lg_ended_load NOT IN (SELECT load_id FROM harmless) OFFSET 0 LIMIT 1) h ON true"
               " WHERE num_nulls({}) = 0 AND (h.load_id IS NOT NULL OR CASE WHEN p._lg_effect = {} THEN "
               "t.writer IS NOT NULL"
               " ELSE w.load_id IS NULL OR w.writer <> t.writer END)",
               only_sql(job.desc.id), key.match_sql(job.desc, "t", "p"), history,
               key.match_sql(job.desc, "h", "p"), job.desc.column_list(key.columns(), "p."),
               int{PreparedChange::kInsert}),
        {pg::Param::instant(stamped_at), int64{stamped_at}});
    touched.with("prepared", change.rows).with("harmless", harmless).planned(pg::Planning::ByIndex);
    add_touched(job, touched, findings);
}

// A row whose key is NULL is known only by its values. Those that the undo is to delete must all be there.
void UndoneRows::find_touched_keyless(const Job& job, const PreparedChange& change,
                                      const pg::RowStore& harmless, Findings& findings) const {
    const std::string is_keyless =
        format("num_nulls({}) > 0", job.desc.column_list(require_key(job.target, job.desc).columns(), "t."));
    const std::string values =
        format("loadguard.checksum(ROW({}))", job.desc.column_list(job.desc.positions_of(columns), "t."));
    const std::string to_delete = format("SELECT {} FROM prepared t WHERE {} AND t._lg_effect = {}", values,
                                         is_keyless, int{PreparedChange::kDelete});
    if (!pg::Query(to_delete + " LIMIT 1").with("prepared", change.rows).has_rows()) return;

    pg::Query touched(
        format("SELECT count(*), (SELECT max(t._lg_ended_load) FROM {} t WHERE {} AND t.row_deleted_at > $1"
               " AND t._lg_ended_load NOT IN (SELECT load_id FROM harmless))"
               " FROM ({} EXCEPT ALL SELECT {} FROM {} t JOIN harmless w ON w.load_id = t.row_load_id"
               " WHERE {} AND (w.writer = t.xmin::text::bigint) IS NOT FALSE) gone HAVING count(*) > 0",
               history_rows_sql(job.target, job.desc), is_keyless, to_delete, values, only_sql(job.desc.id),
               is_keyless),
        {pg::Param::instant(stamped_at)});
    add_touched(job, touched.with("prepared", change.rows).with("harmless", harmless), findings);
}

std::string UndoneRows::encoded() const { return pg::encode(*this); }

}  // namespace loadguard
