// The changes that a keyed load proposes. They are written once and numbered; later steps only strike some
// out.
//
// As a relation, a change has the feed's fields, which hold the whole new row (or the stored row, for a
// delete), then _lg_number, and _lg_table and _lg_tid of the stored row.
#pragma once

#include <memory>

#include "store/rejects.hpp"
#include "table/table_reader.hpp"

namespace loadguard {

enum class Operation : uint8 { Insert, Update, Delete };

constexpr int64 kNoChange = -1;

// An event that alters the target. Its row is the whole new row, or the stored one for a delete.
struct Change : Event {
    int64 number;
    Operation operation;
    RowAddress address;  // of the stored row
    // For an insert, the columns given a value. For an update, those that change.
    ColumnSet columns;

    // Whether the change can alter what these columns hold.
    bool touches(const Positions& positions) const {
        return operation != Operation::Update || columns.has_any(positions);
    }
};

using ChangeCallback = Callback<void(const Change&)>;
using ChangeFilter = Callback<bool(const Change&)>;

class ChangeSet {
public:
    ChangeSet(const pg::Fields& feed_fields, Rejects& rejects);

    // The change as a row of the relation, valid until the next call.
    pg::Row row_of(const Change& change, const StoredRow* stored);
    // Gives it the next number.
    void add(const Change& change, const StoredRow* stored);

    int64 size() const { return rows_->size(); }
    // Valid until the next read. Cheap when the numbers rise.
    Change at(int64 number) { return change_in(rows_->at(number)); }
    Change change_in(pg::Row row) const;
    int64 number_of(pg::Row change) const { return change.as_int64(width_); }
    RowAddress address_of(pg::Row change) const;
    Event event_of(pg::Row change) const;
    void for_each_live(Callback<void(const Change&)> visit);
    const pg::RowStore& rows() const { return *rows_; }

    // The live changes that pass, as a relation in which all but the given columns are NULL.
    std::unique_ptr<pg::RowStore> select(const Positions& columns, ChangeFilter filter);
    // Likewise, those that the producer passes to its argument.
    std::unique_ptr<pg::RowStore> collect(const Positions& columns, Callback<void(ChangeCallback)> producer);
    // Takes the same changes in the same order, with more of their columns filled in.
    void replace_rows(std::unique_ptr<pg::RowStore> rows);

    Operation operation(int64 number) const { return states_.get(number).operation; }
    bool is_live(int64 number) const { return !states_.get(number).struck_out; }
    // Whether it is the delete of a key change or of a truncate, whose unique values are meant to be taken.
    bool makes_way(int64 number) const { return states_.get(number).makes_way; }
    int64 live(Operation operation) const { return live_[static_cast<int>(operation)]; }
    int64 live_retries(Operation operation) const { return live_retries_[static_cast<int>(operation)]; }

    // The change will not be applied.
    void strike_out(int64 number);
    // Strikes the change out, if it is not already, and sets its row aside.
    void reject(const Change& change, const Violation& violation);
    // Nothing unless it has been rejected.
    std::optional<Reason> reason(int64 number) const { return states_.get(number).reason; }
    // The numbers struck out so far, in order.
    const pg::PagedArray<int64>& struck_out() const { return struck_out_; }

private:
    struct State {
        Operation operation;
        bool is_retry;
        bool struck_out;
        bool makes_way;
        std::optional<Reason> reason = std::nullopt;
    };

    void count(const State& state, int by);

    Rejects& rejects_;
    int width_;
    std::unique_ptr<pg::RowStore> rows_;
    pg::Row row_;
    pg::PagedArray<State> states_;
    pg::PagedArray<int64> struck_out_;
    int64 live_[3] = {}, live_retries_[3] = {};
};

}  // namespace loadguard
