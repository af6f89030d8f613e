#include "store/history.hpp"

#include "catalog/artefact_keys.hpp"
#include "catalog/artefacts.hpp"

namespace loadguard {
namespace {

enum { kIsDelete, kIsFlagged, kOrder };

pg::Fields version_fields(const TableDesc& desc, const Positions& delete_order) {
    pg::Fields fields = desc.fields();
    append(fields, {{"_lg_is_delete", BOOLOID}, {"_lg_is_flagged", BOOLOID}});
    for (const int column : delete_order) {
        fields.push_back(desc.columns[column]);
        fields.back().name = format("_lg_order{}", column);
    }
    return fields;
}

}  // namespace

Positions shown_delete_order(const Job& job, const Feed& feed) {
    return job.target.has_delete_events() ? feed.order_in_target() : Positions{};
}

HistoryWriter::HistoryWriter(const Job& job, TableReader& table, Positions delete_order)
    : job_(job),
      table_(table),
      delete_order_(std::move(delete_order)),
      sql_(insert_sql()),
      versions_(version_fields(job.desc, delete_order_)),
      row_(pg::Row::allocate(versions_.description()->natts)) {}

std::string HistoryWriter::insert_sql() const {
    const TableDesc& desc = job_.desc;
    const Positions columns = artefact_columns(Artefact::History, job_.target, desc);
    Strings names = {artefact_column_list(Artefact::History, desc, columns), "ended_by_load_id", "ended_by"};
    Strings values = strings_of(columns, [&](int position) {
        const Column& column = desc.columns[position];
        if (column.is_virtual) return deparse(desc.relation, desc.default_of(position));
        return column.name == kRowDeletedAt ? "$2" : pg::quote_name(column.name);
    });
    append(values, {"$1", "CASE WHEN _lg_is_delete THEN 'delete' ELSE 'update' END"});
    if (!delete_order_.empty()) {
        const Strings members = strings_of(delete_order_, [&](int column) {
            return format("{}, _lg_order{}::text", pg::quote_text(desc.columns[column].name), column);
        });
        names.emplace_back(kDeleteOrderColumn);
        values.push_back(format("CASE WHEN _lg_is_flagged THEN jsonb_build_object({}) END", join(members)));
    }
    return format("INSERT INTO {} ({}) SELECT {} FROM versions", job_.target.artefact_name(Artefact::History),
                  join(names), join(values));
}

void HistoryWriter::add(RowAddress address, const Event& ended_by) {
    row_.take_all(table_.fetch(address).row, job_.desc.width());
    const pg::Row own = row_.from(job_.desc.width());
    own.set(kIsDelete, BoolGetDatum(ended_by.is_delete()));
    own.set(kIsFlagged,
            BoolGetDatum(ended_by.kind == EventKind::Delete || ended_by.kind == EventKind::BareDelete));
    for (int i = 0; i < count_of(delete_order_); i++) own.take(kOrder + i, ended_by.row, delete_order_[i]);
    versions_.add(row_);
    // Few enough to stay out of a temporary file.
    constexpr int64 kChunkRows = 8192;
    if (versions_.size() == kChunkRows) flush();
}

void HistoryWriter::flush() {
    if (versions_.empty()) return;
    pg::Query insert(sql_, {job_.load_id, pg::Param::instant(job_.instant)});
    int64 kept = 0;
    const auto run = [&] {
        pg::as_role(job_.desc.owner, [&] {
            pg::with_fixed_formats("UTC", [&] { kept = insert.with("versions", versions_).run(); });
        });
    };
    // The history's own key must not stop a load. The target's may have become nullable or stricter since, or
    // be too long for it.
    if (const std::optional<Error> error = pg::attempt_on_data(run)) {
        if (!remove_key(job_.target, Artefact::History)) throw Error(*error);
        run();
        // If the owner may no longer create an index, register makes it.
        pg::attempt([&] {
            pg::as_role(job_.desc.owner, [&] { index_artefacts(job_.target, job_.desc, table_.key()); });
        });
    }
    if (kept != versions_.size()) {
        throw Error(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION,
                    format("the history of {} did not take every old version", job_.desc.name))
            .with_hint(format("Remove the trigger on {} that skips rows.",
                              job_.target.artefact_name(Artefact::History)));
    }
    versions_.clear();
}

}  // namespace loadguard
