// The events that may be changes, sorted by key so that all that concerns one key is judged together.
#pragma once

#include <array>

#include "model/event.hpp"
#include "table/column_set.hpp"

namespace loadguard {

// The events of one key, in sorted order.
class KeyGroup {
public:
    KeyGroup(TupleDesc description, int width) : first_(description), rest_(description), width_(width) {}

    int64 size() const { return size_; }
    // Has the key, and lasts as long as the group.
    pg::Row first_row() const { return first_.row(); }
    int64 count(Origin::Kind kind) const { return counts_[static_cast<int>(kind)]; }
    // Valid until the next call.
    Event at(int64 index) { return event_in(row_at(index)); }
    // For an order that the server's sort cannot give.
    void sort(Callback<bool(const Event&, const Event&)> comes_before);

    // Runs one step of the work on a key, and frees what it allocates: a key may have any number of rows.
    void step(Action action) {
        pg::in_context(step_context_, action);
        MemoryContextReset(step_context_);
    }
    template <typename F>
    void for_each(const F& visit) {
        for (int64 index = 0; index < size_; index++) step([&] { visit(at(index)); });
    }

private:
    friend class EventSorter;

    pg::Row row_at(int64 index) { return index == 0 ? first_.row() : rest_.at(index - 1); }
    Event event_in(pg::Row row) const;

    pg::KeptRow first_;
    pg::RowStore rest_;
    int width_;
    MemoryContext step_context_ = pg::new_context();
    int64 size_ = 0;
    std::array<int64, static_cast<int>(Origin::Kind::Retry) + 1> counts_{};
};

class EventSorter {
public:
    EventSorter(const pg::Fields& feed_fields, const pg::SortKeys& key, const pg::SortKeys& within_key);

    // Earliest first.
    static pg::SortKey by_arrival(const pg::Fields& feed_fields);

    void add(const Event& event);
    // Once only. What the callback allocates is freed after each key.
    void for_each_key(Callback<void(KeyGroup&)> visit);

private:
    int width_;
    pg::RowOrder key_order_;
    pg::RowSorter sorter_;
    pg::Row row_;
};

}  // namespace loadguard
