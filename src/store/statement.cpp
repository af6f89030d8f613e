#include "store/statement.hpp"

#include "catalog/activity.hpp"
#include "catalog/guard.hpp"
#include "table/pruning.hpp"

namespace loadguard {
namespace {

constexpr const char* kStepNames[kStepCount] = {"deletes", "taken_out", "updates", "put_back", "inserts"};

const char* name_of(Step step) { return kStepNames[static_cast<int>(step)]; }

Positions columns_where(const TableDesc& desc, Callback<bool(int)> wanted) {
    Positions positions;
    for (int position = 0; position < desc.width(); position++) {
        if (!desc.columns[position].generated && wanted(position)) positions.push_back(position);
    }
    return positions;
}

bool ends_version(Step step) { return step != Step::PutBack && step != Step::Insert; }

// The fields of a row that the statement returns.
enum { kStep, kEndedNumber, kInsertedTid };

std::string returning(Step step) {
    return format("RETURNING {}, {}, {}", static_cast<int>(step),
                  ends_version(step) ? "c._lg_number" : "NULL::bigint",
                  step == Step::Insert ? "ctid" : "NULL::tid");
}

}  // namespace

Statement::Statement(const Job& job, const Key& key, const Proposal& proposal)
    : job_(job),
      desc_(job.desc),
      key_(key),
      proposal_(proposal),
      order_columns_(shown_delete_order(job, proposal.feed)),
      row_(pg::Row::allocate(proposal.changes.rows().description()->natts)) {}

Positions Statement::columns_to_write(Step step) const {
    if (step == Step::Delete || step == Step::TakeOut) return {};
    const Positions key = key_.columns();
    return columns_where(desc_, [&](int position) {
        const Column& column = desc_.columns[position];
        if (step == Step::PutBack) return true;
        if (step == Step::Insert) return proposal_.written.has(position) || is_row_column(column.name);
        if (column.name == kRowUpdatedAt || column.name == kRowLoadId) return true;
        if (column.identity == ATTRIBUTE_IDENTITY_ALWAYS) return false;
        // Only an UPDATE OF trigger can tell whether a column is set to what it holds already.
        if (!job_.triggers.of_users) return proposal_.altered.has(position);
        return proposal_.written.has(position) &&
               (!contains(key, position) || proposal_.altered.has_any(key));
    });
}

Positions Statement::columns_to_leave_out(Step step) const {
    ColumnSet needed(columns_to_write(step));
    needed.add_all(ColumnSet(order_columns_));
    if (desc_.is_partitioned()) needed.add_all(ColumnSet(key_.columns()));
    Positions unneeded;
    for (int field = 0; field < proposal_.feed.width(); field++) {
        if (!needed.has(field)) unneeded.push_back(field);
    }
    return unneeded;
}

void Statement::add(Step step, pg::Row change) {
    const int index = static_cast<int>(step);
    TupleDesc description = proposal_.changes.rows().description();
    if (!rows_[index]) {
        const Override<ResourceOwner> owner(CurrentResourceOwner, owner_);
        pg::in_context(context_, [&] { rows_[index] = std::make_unique<pg::RowStore>(description); });
        left_out_[index] = columns_to_leave_out(step);
    }
    row_.take_all(change, description->natts);
    for (const int field : left_out_[index]) row_.set_null(field);
    rows_[index]->add(row_);
}

// tideq() repeats the scan's own condition in a form that the server tests again after waiting for another
// writer.
std::string Statement::finds_stored_row(Step step, Parameters& parameters) const {
    std::string sql = "t.ctid = c._lg_tid AND tideq(t.ctid, c._lg_tid)";
    if (desc_.is_partitioned()) sql += " AND t.tableoid = c._lg_table";
    if (!desc_.is_partitioned() || key_.is_nullable(desc_)) return sql;
    // The key lets the server skip the other partitions.
    return format("{} AND {} AND {}", sql, key_.match_sql(desc_, "t", "c"),
                  pruning_sql(
                      desc_, key_, "t.", *rows(step), [](int column) { return column; }, parameters));
}

std::string Statement::step_sql(Step step, Parameters& parameters) const {
    const Positions columns = columns_to_write(step);
    if (!ends_version(step))
        return format("{} {}", desc_.insert_sql(columns, name_of(step)), returning(step));
    const std::string names = desc_.column_list(columns);
    const std::string action = step == Step::Update
                                   ? format("UPDATE {} t SET ({}) = ROW({}) FROM", only_sql(desc_.id), names,
                                            desc_.column_list(columns, "c."))
                                   : format("DELETE FROM {} t USING", only_sql(desc_.id));
    return format("{} {} c WHERE {} {}", action, name_of(step), finds_stored_row(step, parameters),
                  returning(step));
}

// Of several steps, each is a WITH query, and the server runs one when its rows are first asked for.
std::string Statement::sql(Parameters& parameters) const {
    Strings steps, definitions, reads;
    for (int step = 0; step < kStepCount; step++) {
        if (!rows_[step]) continue;
        steps.push_back(step_sql(static_cast<Step>(step), parameters));
        definitions.push_back(format("step{} AS ({})", step, steps.back()));
        reads.push_back(format("SELECT * FROM step{}", step));
    }
    return steps.size() == 1 ? steps[0] : format("WITH {} {}", join(definitions), join(reads, " UNION ALL "));
}

void Statement::note_written(pg::Row returned) {
    written_[DatumGetInt32(returned.values[kStep])]++;
    if (!returned.nulls[kEndedNumber]) ended_.set(returned.as_int64(kEndedNumber));
    if (!returned.nulls[kInsertedTid]) written_rows_.note_insert(returned.as_tid(kInsertedTid));
    count_rows_done(1);
}

void Statement::run() {
    if (all_of(rows_, [](const auto& rows) { return !rows; })) return;
    Parameters parameters;
    const std::string text = sql(parameters);
    pg::Query query(text, parameters);
    for (int step = 0; step < kStepCount; step++) {
        if (rows_[step]) query.with(kStepNames[step], *rows_[step]);
    }
    query.under(pg::take_snapshot()).planned(pg::Planning::ByTupleId);
    writing_to(desc_.id, [&] { query.for_each([&](pg::Row returned) { note_written(returned); }); });
    written_rows_.note_writer(desc_.id);
    // With BEFORE triggers, which may skip rows, a lock has kept other writers out.
    for (int step = 0; step < kStepCount && !job_.triggers.before_row; step++) {
        if (rows_[step] && rows_[step]->size() != written_[step]) throw concurrent_write(desc_);
    }
}

void Statement::take_as_skipped(int64 change) {
    no_ops_.set(change);
    written_[static_cast<int>(Step::Update)]--;
}

void Statement::clear() {
    for (const auto& rows : rows_) {
        if (rows) rows->clear();
    }
}

int64 Statement::written(Operation operation) const {
    const auto count = [&](Step step) { return written_[static_cast<int>(step)]; };
    return count(step_for(operation)) + (operation == Operation::Update ? count(Step::PutBack) : 0);
}

void Statement::write_history(TableReader& table) {
    if (written(Operation::Update) + written(Operation::Delete) == 0) return;
    HistoryWriter history(job_, table, order_columns_);
    const ChangeSet& changes = proposal_.changes;
    for (const Step step : {Step::Delete, Step::TakeOut, Step::Update}) {
        if (rows(step) == nullptr) continue;
        rows(step)->for_each([&](pg::Row change) {
            if (!has_ended(changes.number_of(change))) return;
            history.add(changes.address_of(change), changes.event_of(change));
        });
    }
    history.flush();
    table.close();
}

}  // namespace loadguard
