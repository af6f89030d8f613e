// The truncates that a load's feed brings, and the one that earlier loads remembered.
#pragma once

#include "resolve/event_order.hpp"
#include "source/feed.hpp"
#include "store/rejects.hpp"
#include "store/tombstones.hpp"

namespace loadguard {

class Truncates {
public:
    Truncates(const Job& job, Feed& feed, EventOrder& order, Tombstones& tombstones);

    // Rejects it if it does not say where it lies, and otherwise counts it as unchanged.
    void add(const Event& truncate, Rejects& rejects, Tally& tally);
    // After the last. Remembers the latest, if it is new.
    void finish(Tally& tally);

    bool remembers_one() const { return remembered_.has_value(); }
    // Oldest first. For a keyed table, only the latest of the load's is among them.
    const std::vector<Event>& all() const { return all_; }
    // The latest, unless an earlier load has dealt with it or a later one.
    const Event* latest_new() const { return is_latest_new_ ? &all_.back() : nullptr; }
    // The index of the first that is new, or else the number of all.
    size_t first_new() const { return first_new_; }
    // The index of the first that is not before the event, or else the number of all.
    size_t first_from(const Event& event);

    bool is_before_new(const Event& event);
    bool is_before_remembered(const Event& event);

private:
    std::optional<Violation> violation_of(const Event& truncate) const;
    Event copy_of(const Event& truncate);
    Age against_remembered(const Event& event);

    const Job& job_;
    Feed& feed_;
    EventOrder& order_;
    Tombstones& tombstones_;
    MemoryContext context_ = CurrentMemoryContext;
    TupleDesc description_ = nullptr;
    std::optional<pg::KeptRow> latest_row_;
    std::vector<Event> all_;
    std::optional<Event> remembered_;
    size_t first_new_ = 0;
    bool is_latest_new_ = false;
};

}  // namespace loadguard
