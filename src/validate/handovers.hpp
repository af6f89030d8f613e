// Unique values that pass from one updated row to another. A constraint that is not deferrable is checked
// row by row, so the giver must be written before the taker, and a cycle cannot be written directly at all.
#pragma once

#include "store/change_set.hpp"

namespace loadguard {

class Handovers {
public:
    // The constraint is an index into the table's uniqueness rules.
    void add(int64 taker, int64 giver, int constraint);
    bool empty() const { return edges_.empty(); }

private:
    friend class UpdateOrder;

    struct Edge {
        int64 giver;
        int64 next;  // the taker's next edge + 1, or 0
        int constraint;
    };

    pg::PagedArray<Edge> edges_;
    pg::PagedArray<int64> first_edge_;  // by taker; the edge + 1
};

// The order of the updates that are live when it is made.
class UpdateOrder {
public:
    UpdateOrder(const Handovers& handovers, const ChangeSet& changes);

    // Lower ranks go first. The members of a cycle share one.
    int64 rank(int64 number) const { return nodes_.get(number).rank; }
    bool has_cycle() const { return has_cycle_; }
    // A constraint over which the change waits in a cycle, if it does.
    std::optional<int> cycle_constraint(int64 number) const;

private:
    struct Node {
        int64 found;   // when the search reached it, from 1
        int64 lowest;  // the earliest unranked node that it leads to
        int64 rank;    // from 1; 0 until its component is complete
    };
    struct Frame {
        int64 number;
        int64 edge;
    };

    void search_from(int64 root);
    void enter(int64 number);
    void lower(int64 number, int64 to);
    void leave(int64 number);

    const Handovers& handovers_;
    const ChangeSet& changes_;
    pg::PagedArray<Node> nodes_;
    pg::PagedArray<Frame> path_;
    pg::PagedArray<int64> unranked_;
    int64 found_ = 0, ranks_ = 0;
    bool has_cycle_ = false;
};

}  // namespace loadguard
