#include "commands/diff_rows.hpp"

#include "commands/transitions.hpp"
#include "load/keyed_loader.hpp"
#include "pg/names.hpp"

extern "C" {
#include "catalog/pg_collation.h"
}

namespace loadguard {
namespace {

// A number for each row of an artefact, which tells apart the deletes of rows whose keys are NULL.
constexpr const char* kRowPlaceSql =
    "(ctid::text::point)[0]::bigint * 65536 + (ctid::text::point)[1]::bigint AS _lg_place";

// In its SQL, $1 is the load, $2 its instant, and "inserted" the rows that it inserted.
class Diff {
public:
    Diff(const DiffRows& diff, const Target& target, const TableDesc& desc)
        : diff_(diff),
          target_(target),
          desc_(desc),
          columns_(data_columns(target, desc, desc.positions_of(diff.columns))) {}

    // Each slice needs a query of its own: one for all of a wide table would take hundreds of megabytes to
    // plan.
    std::vector<Transitions> slices() const;
    std::string rows_sql(const Transitions& slice) const;
    std::string summary_sql(const Transitions& slice) const;
    bool splits_rows() const { return slices().size() > parts().size(); }

private:
    std::vector<Transitions> parts() const;
    std::string held_rows(Artefact table) const;
    std::vector<Transitions> of_applied() const;
    std::vector<Transitions> of_held(const Positions& written) const;
    std::string held_upserts_sql(const Key& key, const Positions& written) const;
    Transitions stored_deletes(Artefact table, const Strings& extras, const std::string& condition) const;
    Transitions of_psa() const;

    const DiffRows& diff_;
    const Target& target_;
    const TableDesc& desc_;
    Positions columns_;
};

std::vector<Transitions> Diff::parts() const {
    if (target_.is_psa) return {of_psa()};
    return diff_.held_columns ? of_held(desc_.positions_of(*diff_.held_columns)) : of_applied();
}

std::string Diff::held_rows(Artefact table) const {
    return format("(SELECT {} FROM {} h WHERE _lg_load = $1)", desc_.column_list(all_columns(desc_)),
                  artefact_rows_sql(target_, desc_, table, {"load_id AS _lg_load"}));
}

// The deletes of the whole rows that an artefact holds.
Transitions Diff::stored_deletes(Artefact table, const Strings& extras, const std::string& condition) const {
    return {
        "'delete'::text",
        format("{} o {} WHERE {}", artefact_rows_sql(target_, desc_, table, joined(extras, {kRowPlaceSql})),
               missing_row_sql(desc_, "n"), condition),
        "o", columns_, "o._lg_place"};
}

// The rows are reached by probes, as the planner knows nothing of how few a load changed.
std::vector<Transitions> Diff::of_applied() const {
    const Key key = require_key(target_, desc_);
    const std::string ended = history_rows_sql(target_, desc_);
    const auto written_in = [&](const std::string& rows) {
        return format("(SELECT {} FROM {} n WHERE {} AND n.row_load_id = $1 LIMIT 1)",
                      desc_.column_list(all_columns(desc_)), rows, key.match_sql(desc_, "n", "o"));
    };
    return {
        {"'insert'::text", format("inserted n {} WHERE true", missing_row_sql(desc_, "o")), "n", columns_},
        {"'update'::text",
         format("{} o, LATERAL ({} UNION ALL {} LIMIT 1) n"
                " WHERE o._lg_ended_load = $1 AND o._lg_ended_by = 'update'",
                ended, written_in(target_rows_sql(desc_, {})), written_in(history_rows_sql(target_, desc_))),
         "o", columns_},
        stored_deletes(Artefact::History, {"ended_by_load_id AS _lg_load", "ended_by AS _lg_ended_by"},
                       "o._lg_load = $1 AND o._lg_ended_by = 'delete'")};
}

// The row that the target has now for the key of another, as o.
std::string stored_row_sql(const TableDesc& desc, const Key& key, const char* other) {
    return format("LATERAL (SELECT * FROM {} o WHERE {} LIMIT 1) o",
                  target_rows_sql(desc, {"true AS _lg_found"}), key.match_sql(desc, "o", other));
}

// The stored rows as o, and the held ones as n. A partial event leaves the columns that it does not carry.
std::string Diff::held_upserts_sql(const Key& key, const Positions& written) const {
    if (!diff_.may_be_partial)
        return format("{} n LEFT JOIN {} ON true", held_rows(Artefact::Upsert),
                      stored_row_sql(desc_, key, "n"));
    Strings values;
    for (const int column : all_columns(desc_)) {
        const std::string name = pg::quote_name(desc_.columns[column].name);
        const int id = target_.column_id(desc_.columns[column].name);
        values.push_back(id < 0 || !contains(written, column)
                             ? "h." + name
                             : format("CASE WHEN o._lg_found AND substr(h._lg_cells, {}, 1) IN ('{}', '{}') "
                                      "THEN o.{} ELSE h.{} END AS {}",
                                      id + 1, std::string(1, static_cast<char>(Cell::Absent)),
                                      std::string(1, static_cast<char>(Cell::Marked)), name, name, name));
    }
    return format("(SELECT * FROM {} h WHERE _lg_load = $1) h LEFT JOIN {} ON true, LATERAL (SELECT {}) n",
                  artefact_rows_sql(target_, desc_, Artefact::Upsert,
                                    {"load_id AS _lg_load", "_lg_event ->> 'cells' AS _lg_cells"}),
                  stored_row_sql(desc_, key, "h"), join(values));
}

// Against the rows as they are now, which is what approve would replace.
std::vector<Transitions> Diff::of_held(const Positions& written) const {
    const Key key = require_key(target_, desc_);
    const std::string stored = stored_row_sql(desc_, key, "n");
    std::vector<Transitions> parts = {
        {"CASE WHEN o._lg_found THEN 'update' ELSE 'insert' END",
         held_upserts_sql(key, written) + " WHERE true", "n", written},
        {"'delete'::text", format("{} n, {} WHERE true", held_rows(Artefact::Delete), stored), "o",
         columns_}};
    // No probe finds a row by a NULL key.
    if (key.is_nullable(desc_)) {
        parts.push_back(stored_deletes(
            Artefact::Delete, {"load_id AS _lg_load"},
            format("o._lg_load = $1 AND num_nulls({}) > 0", desc_.column_list(key.columns(), "o."))));
    }
    return parts;
}

Transitions Diff::of_psa() const {
    const PsaDesc psa(target_, desc_);
    const std::string own = diff_.held_columns ? format("({} UNION ALL {})", held_rows(Artefact::Upsert),
                                                        held_rows(Artefact::Delete))
                                               : "inserted";
    const std::string earlier = format(
        "SELECT t.*, false AS _lg_wanted FROM (SELECT DISTINCT ON ({}) {} FROM {} t ORDER BY {}) n,"
        " LATERAL (SELECT * FROM {} t WHERE {} AND {} OFFSET 0) t",
        key_values_sql(psa), desc_.column_list(psa.key), own, key_order_sql(psa), target_rows_sql(desc_, {}),
        same_key_sql(psa),
        diff_.held_columns ? "true"
                           : "(t.row_load_id IS NULL OR (t.row_load_id <> $1 AND t.row_inserted_at < $2))");
    return psa_transitions(psa, format("{} UNION ALL SELECT *, true FROM {} n", earlier, own), columns_);
}

std::vector<Transitions> Diff::slices() const {
    std::vector<Transitions> slices;
    for (const Transitions& part : parts()) append(slices, in_slices(part));
    return slices;
}

std::string Diff::rows_sql(const Transitions& slice) const {
    const Strings members = strings_of(target_.key, [&](const std::string& name) {
        return format("{}, {}", pg::quote_text(name),
                      for_jsonb_sql(desc_.columns[desc_.position_of(name)],
                                    format("{}.{}", slice.keyed, pg::quote_name(name))));
    });
    return select_changes_sql(
        desc_, slice,
        {slice.operation, format("jsonb_build_object({})", join(members)), slice.order + "::bigint"});
}

std::string Diff::summary_sql(const Transitions& slice) const {
    const Strings names = desc_.names(slice.columns);
    const Strings counts = strings_of(names, [&](const std::string& name) {
        return format("count(*) FILTER (WHERE {})", differs_sql(name, slice));
    });
    return format("SELECT * FROM unnest(ARRAY[{}], (SELECT ARRAY[{}] FROM {} AND {} = 'update'))",
                  join(strings_of(names, pg::quote_text)), join(counts), slice.from, slice.operation);
}

void join_slices(const pg::RowStore& slices, pg::RowStore& rows) {
    pg::Query(
        "SELECT operation, s.key, place, coalesce(jsonb_object_agg(c.key, c.value) FILTER (WHERE c.key IS "
        "NOT NULL), '{}')"
        " FROM slices s LEFT JOIN jsonb_each(changes) c ON true GROUP BY 1, 2, 3")
        .with("slices", slices)
        .into(rows);
}

}  // namespace

pg::Fields DiffRows::fields_of(bool is_summary) {
    if (is_summary) return {{"name", TEXTOID, -1, C_COLLATION_OID}, {"changed", INT8OID}};
    return {{"operation", TEXTOID}, {"key", JSONBOID}, {"place", INT8OID}, {"changes", JSONBOID}};
}

void DiffRows::read(const Target& target, CatalogAccess& catalog, Snapshot snapshot,
                    pg::RowStore& rows) const {
    const TableDesc desc(target.relation, NoLock);
    pg::RowStore inserts(desc.fields());
    if (!held_columns && (!is_summary || target.is_psa))
        inserted.find(target, desc, catalog, snapshot, inserts);
    const Diff diff(*this, target, desc);
    const bool needs_joining = !is_summary && diff.splits_rows();
    pg::RowStore slices(fields());
    for (const Transitions& slice : diff.slices()) {
        pg::Query query(is_summary ? diff.summary_sql(slice) : diff.rows_sql(slice),
                        {inserted.load_id, pg::Param::instant(stamped_at)});
        read_changes(desc, query.with("inserted", inserts).under(snapshot), needs_joining ? slices : rows);
    }
    if (needs_joining) join_slices(slices, rows);
}

}  // namespace loadguard
