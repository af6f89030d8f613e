// loadguard.undo(): a load that takes another back.
#include "catalog/file_log.hpp"
#include "catalog/lost_rows.hpp"
#include "commands/past_load.hpp"
#include "commands/undone_rows.hpp"
#include "ddl/follow_columns.hpp"
#include "load/entry_points.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "source/watermark.hpp"

namespace loadguard {
namespace {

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
    if (has_lost_rows_since_load(load.target, load.ended_at)) {
        throw refusal(
            format("cannot undo {}, as rows have since left the table without history", load.label()),
            "Load an extract with the right rows instead.")
            .with_detail(kLostRowsDetail);
    }
}

class Reversal final : public Steering {
public:
    explicit Reversal(PastLoad load) : load_(std::move(load)) {}

    int64 steered_load() const override { return load_.id; }
    void prepare(Job& job, Engine& engine) override;
    void complete(const Job& job, Engine& engine, Tally& tally) override;
    void conclude(const Job&, Engine&, Tally&, TargetState& state) override { put_back(state.progress); }

private:
    void require_privileges_for_change() const;
    void require_all_untouched(const Findings& findings) const;
    std::string undo_first(int64 later_load) const;
    void require_values_kept(const Job& job) const;
    std::vector<int64> read_harmless_loads();
    void put_back(Progress& progress) const;

    PastLoad load_;
    UndoneRows rows_;
};

void Reversal::prepare(Job& job, Engine& engine) {
    load_ = PastLoad(load_.id);
    require_reversible(load_);
    require_privileges_for_change();
    require_same_key(load_);
    rows_ = {};
    rows_.inserted = load_.inserted_rows();
    rows_.stamped_at = load_.stamped_at;
    rows_.is_of_undo = load_.action == "undo";
    for (const std::string& name : load_.known_columns(job.desc, job.desc.names())) {
        if (!job.desc.columns[job.desc.position_of(name)].generated) rows_.columns.push_back(name);
    }
    rows_.untracked_columns = load_.target.untracked_columns;
    rows_.harmless_loads = read_harmless_loads();
    require_all_untouched(engine.prepare(rows_));
    require_values_kept(job);
}

std::string Reversal::undo_first(int64 later_load) const {
    return format("Undo load {} first, or load an extract with the right rows.{}", later_load,
                  load_.target.consume_source || file_of_load(later_load)
                      ? " That takes back its good rows too, and you would have to deliver those again."
                      : "");
}

void Reversal::require_all_untouched(const Findings& findings) const {
    constexpr const char* kLoadInstead = "Load an extract with the right rows instead.";
    const bool is_complete = findings.rows == load_.changes();
    if (load_.is_purged || (!is_complete && may_be_purged(load_)))
        throw refusal(format("cannot undo {}, as its history has been purged", load_.label()), kLoadInstead);
    if (findings.touched > 0) {
        throw refusal(format("cannot undo {}, as {} of its rows {} changed since", load_.label(),
                             findings.touched, findings.touched == 1 ? "has" : "have"),
                      findings.touched_by ? undo_first(*findings.touched_by)
                                          : format("That was not done by a load. {}", kLoadInstead));
    }
    if (!is_complete) {
        throw refusal(
            format("cannot undo {}, as some of its rows have been erased or deleted since", load_.label()),
            kLoadInstead);
    }
}

void Reversal::require_privileges_for_change() const {
    require_privileges(load_.target.relation,
                       ACL_INSERT | ACL_UPDATE | (load_.counts.inserted > 0 ? ACL_DELETE : 0));
}

// An old value that did not fit a column's new type is NULL in the history, and kept in a column beside it.
void Reversal::require_values_kept(const Job& job) const {
    for (const Column& column : job.desc.columns) {
        const std::string name = artefact_column_name(Artefact::History, column.name);
        for (const std::string& retired : kept_before_retype(job.target, column.name)) {
            pg::Query lost(format("SELECT FROM ONLY {} WHERE ended_by_load_id = $1"
                                  " AND num_nulls({}) > num_nulls({}) LIMIT 1",
                                  job.target.artefact_name(Artefact::History), pg::quote_name(name),
                                  pg::quote_name(retired)),
                           {load_.id});
            as_owner_of(job.desc.id, [&] {
                if (!lost.has_rows()) return;
                throw refusal(
                    format("cannot undo {}, as an old value of column \"{}\" does not fit its new type",
                           load_.label(), column.name),
                    "Load an extract with the right rows instead.");
            });
        }
    }
}

std::vector<int64> Reversal::read_harmless_loads() {
    enum { kLoad, kUndoesLater, kUndoes };
    std::vector<int64> harmless;
    std::set<int64> undone;

    const auto judge = [&](pg::Row row) {
        const int64 id = row.as_int64(kLoad);
        const bool cancels_later_load = undone.count(id) == 0 && row.as_bool(kUndoesLater);
        if (cancels_later_load) undone.insert(row.as_int64(kUndoes));
        if (cancels_later_load || undone.erase(id) > 0 || id == load_.id) return harmless.push_back(id);
        rows_.is_latest = false;
        if (row.optional_int64(kUndoes) != load_.id) return;
        throw refusal(format("{} has been undone already, by load {}", load_.label(), id),
                      format("To apply it again, run loadguard.undo({}).", id));
    };
    const std::string sql = format(
        "SELECT l.load_id, u.stamped_at > $2, u.load_id FROM loadguard.loads l"
        " LEFT JOIN loadguard.loads u ON l.action = 'undo' AND u.load_id = l.of_load_id"
        " WHERE l.target_id = $1 AND l.stamped_at >= $2 AND (l.load_id = $3 OR NOT {}) ORDER BY l.stamped_at "
        "DESC",
        kIsIdleRetrySql);
    pg::catalog(sql.c_str(), {load_.target.id, pg::Param::instant(load_.stamped_at), load_.id}, judge);
    return harmless;
}

void Reversal::complete(const Job& job, Engine& engine, Tally& tally) {
    if (job.triggers.before_row && tally.inserted + tally.updated + tally.deleted != load_.changes()) {
        throw Error(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION,
                    format("a trigger on {} skipped rows of the undo", job.desc.name))
            .with_hint("An undo is all or nothing. Disable the trigger for it.");
    }
    engine.conclude(rows_);
    const std::optional<LoggedFile> file = file_of_load(load_.id);
    if (job.target.source_path.empty() || !file || !file->name) return;
    tally.warnings.push_back(
        Error(ERRCODE_WARNING, format("file \"{}\" still counts as loaded", *file->name))
            .with_hint("The watched folder does not load it again. If its rows are wanted, use load_file."));
}

// Undoing an undo moves them forward. What has been moved since, by a later load or by hand, only goes back.
void Reversal::put_back(Progress& progress) const {
    if (load_.after) progress.move(*load_.after, load_.before);
    rewind(load_.target, load_.before, progress);
}

}  // namespace

SQL_FUNCTION(loadguard_undo) {
    const int64 load_id = DatumGetInt64(pg::Arguments(fcinfo).required("load_id"));
    require_primary("undo a load");
    const PastLoad load = load_to_steer(load_id);
    require_reversible(load);
    Reversal reversal(load);
    return load_for_sql(fcinfo, steered_request(load, Purpose::Undo, reversal));
}

}  // namespace loadguard
