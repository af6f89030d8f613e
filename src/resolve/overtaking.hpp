// Notes the key changes that give way to a later event of their new key. If that event is rejected,
// WithheldDeletes has them rejected too.
#pragma once

#include "resolve/event_order.hpp"
#include "resolve/event_sorter.hpp"
#include "store/proposal.hpp"

namespace loadguard {

class Overtaking {
public:
    Overtaking(const Job& job, Proposal& proposal, EventOrder& order);

    void begin_key(KeyGroup& group);
    // Whether a key change has led to the key in hand since its last delete, and is not its only event.
    bool has_moved_in() const { return has_moved_in_; }
    // For an event that gives way. Returns whether it is such a key change.
    bool note(const Event& event);
    // The link is that of the event that was applied, if any was.
    void end_key(int64 applied_link);

private:
    const Job& job_;
    Proposal& proposal_;
    EventOrder& order_;
    pg::KeptRow last_delete_;
    // The links of those key changes.
    pg::PagedMap moves_in_;

    // For the key in hand: the number that its change would have, and where its entries start.
    int64 change_ = 0, first_entry_ = 0;
    bool has_moved_in_ = false;
};

}  // namespace loadguard
