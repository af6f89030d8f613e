#include "keyed/statement.hpp"

#include "log/progress.hpp"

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

// The fields of a row that the statement returns; the order_by values of a delete follow.
enum { kStep, kInsertedTid, kPlace, kOrigin, kOrder };

}  // namespace

Statement::Statement(const Job& job, const Key& key, const Proposal& proposal)
    : job_(job),
      shape_(job.shape),
      key_(key),
      proposal_(proposal),

      order_columns_(remembered_delete_order(job, proposal.feed)),

      ended_(ended_fields()) {}

pg::Fields Statement::ended_fields() const {
    pg::Fields fields = {
        {"_lg_step", INT4OID}, {"_lg_tid", TIDOID}, {"_lg_place", INT8OID}, {"_lg_origin", INT8OID}};
    for (const int column : order_columns_) fields.push_back(shape_.columns[column].without_domain());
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
    // The key lets the server skip the other partitions.
    if (shape_.is_partitioned() && !key_.is_nullable(shape_))
        sql += " AND " + key_.match_sql(shape_, "t", "c");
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
    if (step == Step::Insert) values[kInsertedTid] = "ctid";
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
            const auto step = static_cast<Step>(DatumGetInt32(row.values[kStep]));
            written_[static_cast<int>(step)]++;
            if (step == Step::Insert) footprint_.note_insert(row.as_tid(kInsertedTid));
            if (!row.nulls[kPlace]) ended_.add(row);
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

void Statement::write_history(TableReader& table) {
    if (ended_.empty()) return;
    HistoryWriter history(job_, table, order_columns_);
    ended_.for_each([&](pg::Row row) {
        const bool is_delete = static_cast<Step>(DatumGetInt32(row.values[kStep])) == Step::Delete;
        history.add(row.as_int64(kPlace), is_delete, Origin::unpack(row.as_int64(kOrigin)), row.from(kOrder));
    });
    history.flush();
    table.close();
}

}  // namespace loadguard
