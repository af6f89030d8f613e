// loadguard.undo(): a load whose rows are the versions that another load ended, less those that it inserted.
#include "change/watermark.hpp"
#include "keyed/keyed_loader.hpp"
#include "load/entry_points.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "registry/artefacts.hpp"
#include "setup/version_queries.hpp"
#include "steer/past_load.hpp"

extern "C" {
#include "commands/defrem.h"
}

namespace loadguard {
namespace {

// Nothing, which is the beginning, if they can no longer be compared.
std::optional<std::string> earlier_watermark(const Job& job, const std::optional<std::string>& left,
                                             const std::optional<std::string>& right) {
    if (!left || !right) return std::nullopt;
    if (left == right) return left;
    std::optional<std::string> earlier;
    pg::attempt([&] {
        pg::with_scratch([&] {
            const Shape source(lock_source(job.target, job.target.source_name(), "source"), NoLock);
            const Watermark watermark(job.target, job.shape, source,
                                      match_source(job.target, job.shape, source));
            const pg::Field& field = watermark.column().field;
            const pg::Row value = pg::Row::allocate(1);
            value.set(0, from_stable_text(*left, field.type));
            earlier = Greatest(field, right).is_before_earlier(value, 0) ? left : right;
        });
    });
    return earlier;
}

class Reversal final : public Steering {
public:
    explicit Reversal(PastLoad load) : load_(std::move(load)) {}

    int64 steered_load() const override { return load_.id; }
    std::unique_ptr<PreparedChange> prepare(const Job& job) override;
    void conclude(const Job& job, Tally& tally, TargetState& state) override;

private:
    void require_privileges_for_change() const;
    void read_rows(const Job& job, PreparedChange& change) const;
    void require_values_kept(const Job& job) const;
    void read_harmless_loads(const Job& job, pg::RowStore& loads);
    void require_untouched(const Job& job, const PreparedChange& change);
    void reverse_rejects(const Job& job) const;

    PastLoad load_;
    // Whether every later load has been taken back.
    bool is_latest_ = true;
};

std::unique_ptr<PreparedChange> Reversal::prepare(const Job& job) {
    load_.target = job.target;
    require_privileges_for_change();
    Positions columns;
    for (const int column : load_.known_columns(job.shape, job.shape.names())) {
        if (!job.shape.columns[column].generated) columns.push_back(column);
    }
    auto change = std::make_unique<PreparedChange>(job.shape, columns);
    read_rows(job, *change);
    if (change->rows.size() != load_.changes() && may_be_purged(load_)) {
        throw refusal(format("cannot undo {}, as its history has been purged", load_.label()),
                      "Load an extract with the right rows instead.");
    }
    require_untouched(job, *change);
    if (change->rows.size() != load_.changes()) {
        throw refusal(
            format("cannot undo {}, as some of its rows have been erased or deleted since", load_.label()),
            "Load an extract with the right rows instead.");
    }
    require_values_kept(job);
    return change;
}

void Reversal::require_privileges_for_change() const {
    require_privileges(load_.target.relation,
                       ACL_INSERT | ACL_UPDATE | (load_.counts.inserted > 0 ? ACL_DELETE : 0));
}

void Reversal::read_rows(const Job& job, PreparedChange& change) const {
    pg::RowStore inserted(job.shape.fields());
    find_inserted(load_, job.shape, job.snapshot, inserted);
    const std::string kind = format("CASE ended_by WHEN 'delete' THEN {} ELSE {} END AS _lg_kind",
                                    int{PreparedChange::kInsert}, int{PreparedChange::kUpdate});
    pg::Query ended(format("SELECT {}, _lg_kind FROM {} h WHERE _lg_ended_load = $1",
                           job.shape.column_list(all_columns(job.shape)),
                           artefact_rows_sql(job.target, job.shape, Artefact::History,
                                             {"ended_by_load_id AS _lg_ended_load", kind})),
                    {load_.id});
    pg::as_role(job.shape.owner,
                [&] { ended.under(job.snapshot).planned(pg::Planning::ByIndex).into(change.rows); });
    pg::Query(format("SELECT *, {} FROM inserted", int{PreparedChange::kDelete}))
        .with("inserted", inserted)
        .into(change.rows);
    inserted.clear();
}

// An old value that did not fit a column's new type is NULL in the history, and kept in a column beside it.
void Reversal::require_values_kept(const Job& job) const {
    for (const Column& column : job.shape.columns) {
        const std::string name = artefact_column_name(Artefact::History, column.name);
        const std::string prefix = pg::call(makeObjectName, name.c_str(), nullptr, "before_retype");
        for (const std::string& retired : job.target.retired_columns) {
            if (retired.rfind(prefix, 0) != 0 || pg::call(get_attnum, job.target.artefact(Artefact::History),
                                                          retired.c_str()) == InvalidAttrNumber)
                continue;
            pg::Query lost(format("SELECT FROM ONLY {} WHERE ended_by_load_id = $1 AND num_nulls({}) > "
                                  "num_nulls({}) LIMIT 1",
                                  job.target.artefact_name(Artefact::History), pg::quote_name(name),
                                  pg::quote_name(retired)),
                           {load_.id});
            pg::as_role(job.shape.owner, [&] {
                if (!lost.has_rows()) return;
                throw refusal(
                    format("cannot undo {}, as an old value of column \"{}\" does not fit its new type",
                           load_.label(), column.name),
                    "Load an extract with the right rows instead.");
            });
        }
    }
}

// The load itself, and the later ones that cancel out: each with an undo of it. Also the xmin of their rows.
void Reversal::read_harmless_loads(const Job& job, pg::RowStore& loads) {
    std::set<int64> undone;
    is_latest_ = true;
    const auto judge = [&](pg::Row row) {
        const int64 id = row.as_int64(0);
        const bool cancels_later_load = undone.count(id) == 0 && !row.nulls[2];
        if (cancels_later_load) undone.insert(row.as_int64(2));
        if (cancels_later_load || undone.erase(id) > 0 || id == load_.id) return loads.add(row);
        is_latest_ = false;
        if (row.optional_int64(3) != load_.id) return;
        throw refusal(format("{} has been undone already, by load {}", load_.label(), id),
                      format("To apply it again, run loadguard.undo({}).", id));
    };
    pg::catalog(
        "SELECT l.load_id, CASE WHEN l.storage = $3 THEN l.writer END, CASE WHEN u.stamped_at > $2 THEN "
        "u.load_id END,"
        " u.load_id FROM loadguard.loads l LEFT JOIN loadguard.loads u ON l.action = 'undo' AND u.load_id = "
        "l.of_load_id"
        " WHERE l.target_id = $1 AND l.stamped_at >= $2 ORDER BY l.stamped_at DESC",
        {job.target.id, pg::Param::instant(load_.stamped_at), storage_of(job.shape.id)}, judge);
}

// A write by hand leaves no history and no stamp, but gives the row another xmin.
void Reversal::require_untouched(const Job& job, const PreparedChange& change) {
    pg::RowStore harmless({{"load_id", INT8OID}, {"writer", INT8OID}});
    read_harmless_loads(job, harmless);
    const Key key = require_key(job.target, job.shape);
    const std::string history = history_rows_sql(job.target, job.shape);
    pg::Query touched(
        format("SELECT count(*), max(greatest(h.load_id, CASE WHEN w.load_id IS NULL THEN t.load_id END)) "
               "FROM prepared p"
               " LEFT JOIN LATERAL (SELECT t.row_load_id AS load_id, t.xmin::text::bigint AS writer FROM {} "
               "t WHERE {} LIMIT 1) t ON true"
               " LEFT JOIN harmless w ON w.load_id = t.load_id"
               " LEFT JOIN LATERAL (SELECT h._lg_ended_load AS load_id FROM {} h WHERE {} AND "
               "h.row_deleted_at > $1"
               " AND h._lg_ended_load NOT IN (SELECT load_id FROM harmless) OFFSET 0 LIMIT 1) h ON true"
               " WHERE h.load_id IS NOT NULL OR CASE WHEN p._lg_kind = {} THEN t.writer IS NOT NULL"
               " ELSE w.load_id IS NULL OR w.writer <> t.writer END",
               only_sql(job.shape.id), key.match_sql(job.shape, "t", "p"), history,
               key.match_sql(job.shape, "h", "p"), int{PreparedChange::kInsert}),
        {pg::Param::instant(load_.stamped_at)});
    touched.with("prepared", change.rows)
        .with("harmless", harmless)
        .under(job.snapshot)
        .planned(pg::Planning::ByIndex);
    const auto refuse = [&](pg::Row row) {
        if (row.as_int64(0) == 0) return;
        throw refusal(
            format("cannot undo {}, as {} of its rows {} changed since", load_.label(), row.as_int64(0),
                   row.as_int64(0) == 1 ? "has" : "have"),
            row.nulls[1]
                ? "That was not done by a load. Load an extract with the right rows instead."
                : format("Undo load {} first, or load an extract with the right rows.", row.as_int64(1)));
    };
    pg::as_role(job.shape.owner, [&] { touched.for_each(refuse); });
}

void Reversal::conclude(const Job& job, Tally& tally, TargetState& state) {
    if (job.triggers.before_row && tally.inserted + tally.updated + tally.deleted != load_.changes()) {
        throw Error(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION,
                    format("a trigger on {} skipped rows of the undo", job.shape.name))
            .with_hint("An undo is all or nothing. Disable the trigger for it.");
    }
    reverse_rejects(job);
    state.bookmark_at = std::min(state.bookmark_at, load_.bookmark_before);
    state.watermark = earlier_watermark(job, state.watermark, load_.watermark_before);
}

// Its rejects must not be tried again. Those that it closed are open again, unless a later load may have
// brought their keys.
void Reversal::reverse_rejects(const Job& job) const {
    pg::Query reverse(format("UPDATE ONLY {} SET resolved_by_load_id = CASE WHEN load_id = $2 THEN $1 END"
                             " WHERE (load_id = $2 AND resolved_by_load_id IS NULL) OR ($3 AND "
                             "resolved_by_load_id = $2 AND load_id <> $2)",
                             job.target.artefact_name(Artefact::Reject)),
                      {job.load_id, load_.id, is_latest_});
    pg::as_role(job.shape.owner, [&] { reverse.run(); });
}

void require_reversible(const PastLoad& load) {
    if (load.target.is_psa) {
        throw Error(ERRCODE_FEATURE_NOT_SUPPORTED,
                    format("cannot undo {}, which is a Persistent Staging Area", load.label()))
            .with_hint(
                format(R"(Its owner can remove a bad batch with loadguard.erase({}, '{"row_load_id": {}}').)",
                       pg::quote_text(load.target.name), load.id));
    }
    if (load.status != "succeeded") {
        throw refusal(format("{} changed nothing to undo: its status is {}", load.label(), load.status),
                      "Only a load that succeeded can be undone.");
    }
    if (load.action == "erase")
        throw refusal(format("cannot undo {}, which was an erasure", load.label()), "Load the rows again.");
}

}  // namespace
}  // namespace loadguard

using namespace loadguard;

SQL_FUNCTION(loadguard_undo) {
    const int64 load_id = DatumGetInt64(pg::Arguments(fcinfo).required("load_id"));
    require_primary("undo a load");
    const PastLoad load(load_id);
    require_reversible(load);
    Reversal reversal(load);
    return load_for_sql(fcinfo, steered_request(load, Purpose::Undo, reversal));
}
