#include "keyed/statement.hpp"

#include "log/progress.hpp"
#include "registry/artefacts.hpp"
#include "registry/guard.hpp"

namespace loadguard {
namespace {

constexpr const char* kStepNames[kStepCount] = {"deletes", "taken_out", "updates", "put_back", "inserts"};

const char* name_of(Step step) { return kStepNames[static_cast<int>(step)]; }

Positions columns_where(const Shape& shape, Callback<bool(int)> wanted) {
    Positions positions;
    for (int position = 0; position < shape.width(); position++) {
        if (!shape.columns[position].generated && wanted(position)) positions.push_back(position);
    }
    return positions;
}

Positions united(Positions first, const Positions& second) {
    for (const int position : second) {
        if (!contains(first, position)) first.push_back(position);
    }
    return first;
}

}  // namespace

Positions remembered_delete_order(const Job& job, const Feed& feed) {
    return job.target.delete_flag.empty() ? Positions{} : feed.order_in_target();
}

Statement::Statement(const Job& job, const Key& key, const Proposal& proposal)
    : job_(job),
      shape_(job.shape),
      key_(key),
      proposal_(proposal),
      routing_columns_(shape_.is_partitioned() && !key.is_nullable(shape_) ? key.columns() : Positions{}),
      order_columns_(remembered_delete_order(job, proposal.feed)),
      carried_columns_(united(routing_columns_, order_columns_)),
      ended_(ended_fields()) {}

pg::Fields Statement::ended_fields() const {
    pg::Fields fields = {
        {"_lg_step", INT4OID}, {"_lg_table", OIDOID}, {"_lg_tid", TIDOID}, {"_lg_origin", INT8OID}};
    for (const int column : carried_columns_) fields.push_back(shape_.columns[column].without_domain());
    return fields;
}

void Statement::add(Step step, pg::Row change) {
    std::unique_ptr<pg::RowStore>& rows = rows_[static_cast<int>(step)];
    if (!rows) {
        const Override<ResourceOwner> owner(CurrentResourceOwner, owner_);
        pg::in_context(
            context_, [&] { rows = std::make_unique<pg::RowStore>(proposal_.changes.rows().description()); });
    }
    rows->add(change);
}

// tideq() repeats the scan's own condition in a form that the server tests again after waiting for another
// writer.
std::string Statement::finds_stored_row() const {
    std::string sql = "t.ctid = c._lg_tid AND tideq(t.ctid, c._lg_tid)";
    if (shape_.is_partitioned()) sql += " AND t.tableoid = c._lg_table";
    if (!routing_columns_.empty()) sql += " AND " + key_.match_sql(shape_, "t", "c");
    return sql;
}

std::string Statement::returning(Step step) const {
    const bool ends_version = step != Step::PutBack && step != Step::Insert;
    const pg::Fields fields = ended_fields();
    Strings values = {std::to_string(static_cast<int>(step))};
    for (size_t i = 1; i < fields.size(); i++) {
        values.push_back(format("{}::{}", ends_version ? "c." + pg::quote_name(fields[i].name) : "NULL",
                                pg::type_sql(fields[i].type, -1)));
    }
    if (step == Step::Insert) values[2] = "ctid";
    return "RETURNING " + join(values);
}

std::string Statement::insert_sql(Step step, const Positions& columns) const {
    return format("INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {}", shape_.name,
                  shape_.column_list(columns), shape_.column_list(columns), name_of(step));
}

std::string Statement::update_sql() const {
    const Positions columns = columns_where(shape_, [&](int position) {
        const Column& column = shape_.columns[position];
        if (column.name == kRowUpdatedAt || column.name == kRowLoadId) return true;
        if (column.identity == ATTRIBUTE_IDENTITY_ALWAYS) return false;
        return proposal_.written.has(position) &&
               (proposal_.respells_key || !contains(key_.columns(), position));
    });
    return format("UPDATE {} t SET ({}) = ROW({}) FROM {} c WHERE {}", only_sql(shape_.id),
                  shape_.column_list(columns), shape_.column_list(columns, "c."), name_of(Step::Update),
                  finds_stored_row());
}

std::string Statement::step_sql(Step step) const {
    const auto is_written = [&](int position) {
        return proposal_.written.has(position) || is_row_column(shape_.columns[position].name);
    };
    switch (step) {
        case Step::Update:
            return update_sql();
        case Step::Insert:
            return insert_sql(step, columns_where(shape_, is_written));
        case Step::PutBack:
            return insert_sql(step, columns_where(shape_, [](int) { return true; }));
        default:
            return format("DELETE FROM {} t USING {} c WHERE {}", only_sql(shape_.id), name_of(step),
                          finds_stored_row());
    }
}

// Each step is a WITH query, and the server runs one when its rows are first asked for.
void Statement::run() {
    Strings definitions, reads;
    for (int step = 0; step < kStepCount; step++) {
        if (!rows_[step]) continue;
        definitions.push_back(format("step{} AS ({} {})", step, step_sql(static_cast<Step>(step)),
                                     returning(static_cast<Step>(step))));
        reads.push_back(format("SELECT * FROM step{}", step));
    }
    if (definitions.empty()) return;
    pg::Query query(format("WITH {} {}", join(definitions), join(reads, " UNION ALL ")));
    for (int step = 0; step < kStepCount; step++) {
        if (rows_[step]) query.with(kStepNames[step], *rows_[step]);
    }
    query.under(pg::take_snapshot()).planned(pg::Planning::ByTupleId);
    writing_to(shape_.id, [&] {
        query.for_each([&](pg::Row row) {
            written_[DatumGetInt32(row.values[0])]++;
            if (!row.nulls[1]) ended_.add(row);
            if (row.nulls[1] && !row.nulls[2]) footprint_.note_insert(row.as_tid(2));
            count_rows_done(1);
        });
    });
    footprint_.note_writer(shape_.id);
    // With BEFORE triggers, which may skip rows, a lock has kept other writers out.
    for (int step = 0; step < kStepCount && !job_.triggers.before_row; step++) {
        if (rows_[step] && rows_[step]->size() != written_[step]) throw concurrent_write(shape_);
    }
}

void Statement::clear() {
    for (const auto& rows : rows_) {
        if (rows) rows->clear();
    }
    ended_.clear();
}

int64 Statement::written(Operation operation) const {
    const auto count = [&](Step step) { return written_[static_cast<int>(step)]; };
    return count(step_for(operation)) + (operation == Operation::Update ? count(Step::PutBack) : 0);
}

// The load's snapshot still sees the versions that the statement ended.
void Statement::write_history() {
    if (ended_.empty()) return;
    const Positions columns = artefact_columns(Artefact::History, job_.target, shape_);
    Strings names = {artefact_column_list(Artefact::History, shape_, columns), "ended_by_load_id",
                     "ended_by"};
    Strings values = strings_of(columns, [&](int position) {
        const std::string& name = shape_.columns[position].name;
        return name == kRowDeletedAt ? "$2" : "t." + pg::quote_name(name);
    });
    const std::string is_delete = format("c._lg_step = {}", static_cast<int>(Step::Delete));
    append(values, {"$1", format("CASE WHEN {} THEN 'delete' ELSE 'update' END", is_delete)});
    if (!order_columns_.empty()) {
        const Strings members = strings_of(shape_.names(order_columns_), [](const std::string& name) {
            return format("{}, c.{}::text", pg::quote_text(name), pg::quote_name(name));
        });
        const int64 first_unflagged = Origin{Origin::Kind::DeleteSource}.packed();
        const int64 first_retry = Origin{Origin::Kind::Retry}.packed();
        names.emplace_back(kDeleteOrderColumn);
        values.push_back(format(
            "CASE WHEN {} AND (c._lg_origin < {} OR c._lg_origin >= {}) THEN jsonb_build_object({}) END",
            is_delete, first_unflagged, first_retry, join(members)));
    }
    pg::Query query(format("INSERT INTO {} ({}) SELECT {} FROM ended c JOIN {} t ON {}",
                           job_.target.artefact_name(Artefact::History), join(names), join(values),
                           only_sql(shape_.id), finds_stored_row()),
                    {job_.load_id, pg::Param::instant(job_.instant)});
    query.with("ended", ended_).under(job_.snapshot).planned(pg::Planning::ByTupleId);
    int64 kept = 0;
    pg::as_role(shape_.owner, [&] { pg::with_fixed_formats("UTC", [&] { kept = query.run(); }); });
    if (kept != ended_.size()) {
        throw Error(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION,
                    format("the history of {} did not take every old version", shape_.name))
            .with_hint(format("Remove the trigger on {} that skips rows.",
                              job_.target.artefact_name(Artefact::History)));
    }
}

}  // namespace loadguard
