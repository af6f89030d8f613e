#include "resolve/folded_row.hpp"

extern "C" {
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/datum.h"
}

namespace loadguard {
namespace {

// An event without cells has every value.
Cell cell_of(const Event& event, int column) {
    return event.partial ? event.partial->cells[column] : Cell::Given;
}

// Without an expression the default is NULL, which a domain may forbid.
void evaluate(Expr* value, const Column& column, pg::Row result) {
    pg::call([&] {
        if (value != nullptr) {
            EState* executor = CreateExecutorState();
            result.values[0] = ExecEvalExpr(ExecPrepareExpr(value, executor),
                                            GetPerTupleExprContext(executor), &result.nulls[0]);
        } else if (column.type != column.base_type) {
            domain_check(0, true, column.type, nullptr, nullptr);
        }
    });
}

}  // namespace

FoldedRow::FoldedRow(const Job& job, Positions columns)
    : job_(job),
      columns_(std::move(columns)),
      description_(pg::describe(job.desc.fields())),
      row_(pg::Row::allocate(job.desc.width())),
      states_(job.desc.width()),
      is_copy_(job.desc.width()),
      is_awaited_(job.desc.width()),
      defaults_(pg::Row::allocate(job.desc.width())),
      default_of_(job.desc.width()) {}

void FoldedRow::leave_alone(const Positions& columns) {
    const auto is_given = [&](int column) { return contains(columns, column); };
    columns_.erase(std::remove_if(columns_.begin(), columns_.end(), is_given), columns_.end());
}

void FoldedRow::set(int column, State state) {
    if (is_copy_[column]) pg::call(pfree, DatumGetPointer(row_.values[column]));
    is_copy_[column] = is_awaited_[column] = false;
    row_.set_null(column);
    states_[column] = state;
}

void FoldedRow::set_value(int column, pg::Row from) {
    set(column, State::Known);
    row_.take(column, from, column);
    const FormData_pg_attribute* type = TupleDescAttr(description_, column);
    if (from.nulls[column] || type->attbyval) return;
    const Override<MemoryContext> context(CurrentMemoryContext, context_);
    row_.values[column] = pg::call(datumCopy, from.values[column], false, type->attlen);
    is_copy_[column] = true;
}

void FoldedRow::clear() { end(false); }

void FoldedRow::end(bool outlives_row) {
    for (const int column : columns_) set(column, State::Unknown);
    awaited_link_ = 0;
    is_live_ = false;
    // A record's checksum is taken before it is inserted.
    needs_defaults_ = outlives_row || job_.target.is_psa;
}

void FoldedRow::take_stored(pg::Row row) {
    clear();
    is_live_ = true;
    for (const int column : columns_) {
        row_.take(column, row, column);
        states_[column] = job_.target.is_psa ? State::Known : State::Stored;
    }
}

void FoldedRow::take(const Event& event) {
    if (event.partial && event.partial->is_whole) clear();
    is_live_ = true;
    for (const int column : columns_) {
        const Cell cell = cell_of(event, column);
        if (has_value(cell)) {
            set_value(column, event.row);
        } else if (!is_left_out(cell)) {
            set(column, State::Bad);
        } else if (states_[column] == State::Unknown) {
            states_[column] = cell == Cell::Marked ? State::Missing : State::Defaulted;
        }
    }
}

void FoldedRow::doubt(const Event& event) {
    is_live_ = true;
    for (const int column : columns_) {
        const Cell cell = cell_of(event, column);
        if (event.is_delete() || !is_left_out(cell)) set(column, State::Bad);
        if (cell == Cell::Marked && states_[column] == State::Unknown) states_[column] = State::Missing;
    }
}

void FoldedRow::await_takeover(const Event& event) {
    // A source may go on naming the old key in later events of the row.
    if (awaited_link_ != 0) return;
    awaited_link_ = event.link();
    for (const int column : columns_) {
        const Cell cell = cell_of(event, column);
        is_awaited_[column] = is_left_out(cell) || cell == Cell::Doubtful;
    }
}

std::optional<Violation> FoldedRow::violation_of(const Event& event) {
    if (event.is_delete() || !event.takes_earlier_values()) return std::nullopt;
    for (const int column : columns_) {
        const Cell cell = cell_of(event, column);
        if (has_value(cell)) continue;
        const State state = states_[column];
        const std::string& name = job_.desc.columns[column].name;
        if (cell == Cell::Doubtful || (is_left_out(cell) && state == State::Bad)) {
            return Violation{
                Reason::Conversion,
                format("column \"{}\" did not change, and its last value is in a rejected event", name)};
        }
        if ((cell == Cell::Marked && state == State::Unknown) ||
            (is_left_out(cell) && state == State::Missing)) {
            return Violation{
                Reason::Existence,
                format("column \"{}\" did not change, and no earlier version has its value", name)};
        }
        if (is_left_out(cell) && takes_default(column) && default_of(column).failure)
            return default_of(column).failure;
    }
    return std::nullopt;
}

// A row that is inserted gets its defaults anyway.
bool FoldedRow::takes_default(int column) const {
    return needs_defaults_ && (states_[column] == State::Unknown || states_[column] == State::Defaulted);
}

const FoldedRow::Default& FoldedRow::default_of(int column) {
    std::optional<Default>& known = default_of_[column];
    if (known) return *known;
    const Override<MemoryContext> context(CurrentMemoryContext, context_);
    Expr* value = job_.desc.default_of(column);
    known = {!pg::call(contain_volatile_functions, reinterpret_cast<Node*>(value))};
    if (!known->is_fixed) return *known;
    const Column& to = job_.desc.columns[column];
    if (const auto error = pg::attempt_on_data([&] { evaluate(value, to, defaults_.from(column)); })) {
        known->failure = {
            error->sqlstate == ERRCODE_NOT_NULL_VIOLATION ? Reason::Existence : Reason::Check,
            format("the default of column \"{}\" failed: {}", to.name, shorten(error->message))};
    }
    return *known;
}

// False for a default that differs each time, such as a sequence's. The column then stays as it is.
bool FoldedRow::fill_default(pg::Row row, int column) {
    const bool is_fixed = default_of(column).is_fixed;
    if (is_fixed) row.take(column, defaults_, column);
    return is_fixed;
}

void FoldedRow::fill(Event& event) {
    if (!event.takes_earlier_values()) return;
    const Cells& cells = event.partial->cells;
    ColumnSet& carried = event.carried.emplace();
    for (int column = 0; column < cells.size(); column++) {
        if (has_value(cells[column])) carried.add(column);
    }
    for (const int column : columns_) {
        if (!is_left_out(cells[column])) continue;
        const State state = states_[column];
        event.row.take(column, row_, column);
        if (state == State::Known ||
            (takes_default(column) && !event.is_delete() && fill_default(event.row, column)))
            carried.add(column);
    }
}

LastValues FoldedRow::last_values() {
    LastValues values{row_, Cells(job_.desc.width(), Cell::Absent), awaited_link_};
    for (const int column : columns_) {
        const State state = states_[column];
        if (state == State::Stored || state == State::Known ||
            (state == State::Defaulted && !default_of(column).failure && fill_default(row_, column)))
            values.cells.set(column, Cell::Given);
        if (state == State::Missing) values.cells.set(column, Cell::Marked);
        if (state == State::Bad) values.cells.set(column, Cell::Doubtful);
        if (is_awaited_[column]) values.taken_over.add(column);
    }
    return values;
}

}  // namespace loadguard
