// loadguard.diff() and loadguard.diff_summary(): what one load changed, or would change.
#include "keyed/keyed_loader.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "steer/past_load.hpp"
#include "steer/result_set.hpp"
#include "steer/transitions.hpp"

namespace loadguard {
namespace {

// In its SQL, $1 is the load and $2 its instant.
class Diff {
public:
    Diff(int64 load_id, bool needs_inserts);

    void list_rows(ResultSet& result);
    void count_columns(ResultSet& result);

private:
    void require_change() const;
    std::string held_rows(Artefact table) const;
    std::vector<Transitions> of_applied() const;
    std::vector<Transitions> of_held(const Positions& written) const;
    Transitions of_psa() const;
    void run(const std::string& sql, ResultSet& result);

    Snapshot snapshot_ = pg::take_snapshot();
    PastLoad load_;
    const Target& target_ = load_.target;
    Shape shape_;
    Positions columns_;
    pg::RowStore inserted_;
    std::vector<Transitions> parts_;
};

Diff::Diff(int64 load_id, bool needs_inserts)
    : load_(load_id, snapshot_), shape_(target_.relation, NoLock), inserted_(shape_.fields()) {
    require_change();
    columns_ = data_columns(target_, shape_, load_.known_columns(shape_, shape_.names()));
    if (load_.is_held()) {
        Strings written = require_held(load_, snapshot_).written_columns;
        append(written, target_.key);
        parts_ = target_.is_psa ? std::vector{of_psa()} : of_held(load_.known_columns(shape_, written));
        return;
    }
    const bool has_inserts =
        !(needs_inserts || target_.is_psa) || find_inserted(load_, shape_, snapshot_, inserted_);
    if ((!has_inserts || load_.changes() > load_.counts.inserted) && may_be_purged(load_)) {
        throw refusal(format("the history of {} has been purged", load_.label()),
                      "Its counts are in loadguard.load_statistics.");
    }
    parts_ = target_.is_psa ? std::vector{of_psa()} : of_applied();
}

void Diff::require_change() const {
    if (load_.action == "erase") {
        throw refusal(format("{} was an erasure, of which nothing is kept", load_.label()),
                      "Its counts are in loadguard.load_log.");
    }
    if (load_.status != "succeeded" && !load_.is_held()) {
        throw refusal(format("{} has no change to show: its status is {}", load_.label(), load_.status),
                      "See its message in loadguard.load_log.");
    }
}

std::string Diff::held_rows(Artefact table) const {
    return format("(SELECT {} FROM {} h WHERE _lg_load = $1)", shape_.column_list(all_columns(shape_)),
                  artefact_rows_sql(target_, shape_, table, {"load_id AS _lg_load"}));
}

// The rows are reached by probes, as the planner knows nothing of how few a load changed.
std::vector<Transitions> Diff::of_applied() const {
    const Key key = require_key(target_, shape_);
    const std::string ended = history_rows_sql(target_, shape_);
    const auto written_in = [&](const std::string& rows) {
        return format("(SELECT {} FROM {} n WHERE {} AND n.row_load_id = $1 LIMIT 1)",
                      shape_.column_list(all_columns(shape_)), rows, key.match_sql(shape_, "n", "o"));
    };
    return {
        {"'insert'::text", format("inserted n {} WHERE true", missing_row_sql(shape_, "o")), "n", columns_},
        {"'update'::text",
         format("{} o, LATERAL ({} UNION ALL {} LIMIT 1) n WHERE o._lg_ended_load = $1 AND "
                "o._lg_ended_by = 'update'",
                ended, written_in(target_rows_sql(shape_, {})),
                written_in(history_rows_sql(target_, shape_))),
         "o", columns_},
        {"'delete'::text",
         format("{} o {} WHERE o._lg_ended_load = $1 AND o._lg_ended_by = 'delete'", ended,
                missing_row_sql(shape_, "n")),
         "o", columns_}};
}

// Against the rows as they are now, which is what approve would replace.
std::vector<Transitions> Diff::of_held(const Positions& written) const {
    const Key key = require_key(target_, shape_);
    const std::string stored =
        format("LATERAL (SELECT * FROM {} o WHERE {} LIMIT 1) o",
               target_rows_sql(shape_, {"true AS _lg_found"}), key.match_sql(shape_, "o", "n"));
    return {
        {"CASE WHEN o._lg_found THEN 'update' ELSE 'insert' END",
         format("{} n LEFT JOIN {} ON true WHERE true", held_rows(Artefact::Upsert), stored), "n", written},
        {"'delete'::text", format("{} n, {} WHERE true", held_rows(Artefact::Delete), stored), "o",
         columns_}};
}

Transitions Diff::of_psa() const {
    const PsaShape psa(target_, shape_);
    const std::string own = load_.is_held() ? format("({} UNION ALL {})", held_rows(Artefact::Upsert),
                                                     held_rows(Artefact::Delete))
                                            : "inserted";
    const std::string earlier = format(
        "SELECT t.*, false AS _lg_wanted FROM (SELECT DISTINCT {} FROM {} n) n, LATERAL (SELECT * FROM {} t "
        "WHERE {} AND {} OFFSET 0) t",
        shape_.column_list(psa.key), own, target_rows_sql(shape_, {}), same_key_sql(psa),
        load_.is_held() ? "true"
                        : "(t.row_load_id IS NULL OR (t.row_load_id <> $1 AND t.row_inserted_at < $2))");
    return psa_transitions(psa, format("{} UNION ALL SELECT *, true FROM {} n", earlier, own), columns_);
}

void Diff::run(const std::string& sql, ResultSet& result) {
    pg::Query query(sql, {load_.id, pg::Param::instant(load_.stamped_at)});
    query.with("inserted", inserted_).under(snapshot_).planned(pg::Planning::ByIndex);
    pg::as_role(shape_.owner, [&] { result.add_all(query); });
}

void Diff::list_rows(ResultSet& result) {
    const Strings selects = strings_of(parts_, [&](const Transitions& part) {
        const Strings members = strings_of(target_.key, [&](const std::string& name) {
            return format("{}, {}.{}", pg::quote_text(name), part.keyed, pg::quote_name(name));
        });
        return select_changes_sql(
            shape_, part, {part.operation, format("jsonb_build_object({})", join(members)), part.order});
    });
    run(format(
            "SELECT operation, key, changes FROM ({}) d (operation, key, place, changes) ORDER BY key, place",
            join(selects, " UNION ALL ")),
        result);
}

void Diff::count_columns(ResultSet& result) {
    std::vector<Transitions> slices;
    for (const Transitions& part : parts_) append(slices, in_slices(part));
    const Strings selects = strings_of(slices, [&](const Transitions& part) {
        const Strings names = shape_.names(part.columns);
        const Strings counts = strings_of(names, [&](const std::string& name) {
            return format("count(*) FILTER (WHERE {})", differs_sql(name, part));
        });
        return format("SELECT * FROM unnest(ARRAY[{}], (SELECT ARRAY[{}] FROM {} AND {} = 'update'))",
                      join(strings_of(names, pg::quote_text)), join(counts), part.from, part.operation);
    });
    run(format(R"(SELECT * FROM ({}) d (name, changed) WHERE changed > 0 ORDER BY 2 DESC, name COLLATE "C")",
               join(selects, " UNION ALL ")),
        result);
    const Counts& counts = load_.counts;
    if (counts.inserted + counts.deleted == 0) return;
    pg::notice(format("load {} has {} and {} beside the {} counted here", load_.id,
                      counted(counts.inserted, "insert"), counted(counts.deleted, "delete"),
                      counted(counts.updated, "update")),
               format("See them with SELECT * FROM loadguard.diff({}).", load_.id));
}

}  // namespace
}  // namespace loadguard

using namespace loadguard;

SQL_FUNCTION(loadguard_diff) {
    const int64 load_id = DatumGetInt64(pg::Arguments(fcinfo).required("load_id"));
    ResultSet result(fcinfo);
    pg::with_scratch([&] { Diff(load_id, true).list_rows(result); });
    PG_RETURN_VOID();
}

SQL_FUNCTION(loadguard_diff_summary) {
    const int64 load_id = DatumGetInt64(pg::Arguments(fcinfo).required("load_id"));
    ResultSet result(fcinfo);
    pg::with_scratch([&] { Diff(load_id, false).count_columns(result); });
    PG_RETURN_VOID();
}
