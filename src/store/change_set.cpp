#include "store/change_set.hpp"

namespace loadguard {
namespace {

enum { kNumber, kTable, kTid, kAddress, kColumns, kEvent, kOwnFields = kEvent + EventFields::kCount };

pg::Fields change_fields(pg::Fields fields) {
    append(fields, {{"_lg_number", INT8OID},
                    {"_lg_table", OIDOID},
                    {"_lg_tid", TIDOID},
                    {"_lg_address", INT8OID},
                    {"_lg_columns", BYTEAOID}});
    return joined(fields, EventFields::fields());
}

}  // namespace

ChangeSet::ChangeSet(const pg::Fields& feed_fields, Rejects& rejects)
    : rejects_(rejects),
      width_(count_of(feed_fields)),
      rows_(std::make_unique<pg::RowStore>(change_fields(feed_fields))),
      row_(pg::Row::allocate(width_ + kOwnFields)) {}

pg::Row ChangeSet::row_of(const Change& change, const StoredRow* stored) {
    Assert((stored == nullptr) == (change.operation == Operation::Insert));
    Assert(change.is_delete() == (change.operation == Operation::Delete));
    row_.take_all(change.row, width_);
    const pg::Row own = row_.from(width_);
    own.clear(kOwnFields);
    own.set_int64(kNumber, size());
    own.set_int64(kAddress, static_cast<int64>(change.address));
    own.set(kColumns, change.columns.to_datum());
    EventFields::write(change, own.from(kEvent));
    if (stored != nullptr) {
        own.set(kTable, ObjectIdGetDatum(stored->table));
        own.set(kTid, PointerGetDatum(&stored->tid));
    }
    return row_;
}

void ChangeSet::add(const Change& change, const StoredRow* stored) {
    rows_->add(row_of(change, stored));
    const State state{change.operation, change.origin.kind == Origin::Kind::Retry, false,
                      change.link() != 0 || change.kind == EventKind::Truncated};
    states_.push(state);
    count(state, 1);
}

void ChangeSet::count(const State& state, int by) {
    live_[static_cast<int>(state.operation)] += by;
    if (state.is_retry) live_retries_[static_cast<int>(state.operation)] += by;
}

RowAddress ChangeSet::address_of(pg::Row change) const {
    return static_cast<RowAddress>(change.as_int64(width_ + kAddress));
}

Event ChangeSet::event_of(pg::Row change) const {
    return EventFields::read(change, change.from(width_ + kEvent));
}

Change ChangeSet::change_in(pg::Row row) const {
    const int64 number = number_of(row);
    return {event_of(row), number, operation(number), address_of(row),
            ColumnSet::from_datum(row.values[width_ + kColumns])};
}

void ChangeSet::for_each_live(Callback<void(const Change&)> visit) {
    rows_->for_each([&](pg::Row row) {
        const int64 number = number_of(row);
        if (is_live(number)) visit(change_in(row));
    });
}

std::unique_ptr<pg::RowStore> ChangeSet::select(const Positions& columns, ChangeFilter filter) {
    return collect(columns, [&](ChangeCallback add) {
        for_each_live([&](const Change& change) {
            if (filter(change)) add(change);
        });
    });
}

std::unique_ptr<pg::RowStore> ChangeSet::collect(const Positions& columns,
                                                 Callback<void(ChangeCallback)> producer) {
    auto selected = std::make_unique<pg::RowStore>(rows_->description());
    row_.clear(width_ + kOwnFields);
    producer([&](const Change& change) {
        for (const int column : columns) row_.take(column, change.row, column);
        row_.from(width_).take_all(change.row.from(width_), kTid + 1);
        selected->add(row_);
    });
    return selected;
}

void ChangeSet::replace_rows(std::unique_ptr<pg::RowStore> rows) {
    rows_->clear();
    rows_ = std::move(rows);
}

void ChangeSet::strike_out(int64 number) {
    State state = states_.get(number);
    if (std::exchange(state.struck_out, true)) return;
    states_.set(number, state);
    struck_out_.push(number);
    count(state, -1);
}

void ChangeSet::reject(const Change& change, const Violation& violation) {
    strike_out(change.number);
    State state = states_.get(change.number);
    state.reason = violation.reason;
    states_.set(change.number, state);
    rejects_.add(change, violation);
}

}  // namespace loadguard
