// A key change is a delete of the old key and an upsert of the new one. The two halves share a link.
#pragma once

#include "checksum/encoder.hpp"
#include "pg/paged_map.hpp"
#include "source/feed.hpp"
#include "store/proposal.hpp"

namespace loadguard {

// A rejected event changes nothing, so the old key of a rejected key change must stay. Which are rejected is
// known only at the end of a comparison, which is then made again without their deletes.
//
// A key change that a later event overtakes is rejected along with that event, or the row would have no key.
class WithheldDeletes {
public:
    bool has(int64 link) const { return links_.find(link).has_value(); }
    // If the event that overtook this key change was rejected, why.
    std::optional<Reason> reason_of_later_event(int64 link) const;
    // Whether the comparison that left these must be made again. A PSA's events overtake none.
    bool revise(const Job& job, Rejects& rejects, const Proposal* keyed = nullptr);

private:
    // Each with that reason, or kRejectedItself.
    pg::PagedMap links_;
    int revisions_ = 0;
};

class KeyChanges {
public:
    // The order is that of the fields which hold a position.
    KeyChanges(const Job& job, const Feed& feed, const Key& key, Positions order);

    // If the event changes its key: links it, and returns the delete, which is valid until the next call.
    std::optional<Event> split(Event& event);
    // Likewise for a reject, by what its note says.
    std::optional<Event> split_reject(const Event& reject);
    // For a delete or a create that may be half of a key change.
    void link_by_position(Event& event);
    int64 hash_of_key(pg::Row row) { return link_of(layout_.key, row); }

private:
    int64 link_of(const Positions& fields, pg::Row row);
    Event delete_for(const Event& event, Origin::Kind origin) const;

    const Job& job_;
    const FeedLayout& layout_;
    Positions order_, identity_;
    pg::RowOrder key_order_;
    RowEncoder encoder_;
    pg::Row old_;
};

}  // namespace loadguard
