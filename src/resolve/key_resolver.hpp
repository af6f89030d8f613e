// Runs resolve() for one key of a keyed table at a time: finds its head, and acts on the verdicts.
#pragma once

#include "resolve/change_maker.hpp"
#include "resolve/event_sorter.hpp"
#include "resolve/resolve.hpp"
#include "resolve/version_order.hpp"
#include "validate/change_checker.hpp"

namespace loadguard {

// Newest first, with NULL as the oldest.
pg::SortKeys newest_first(const pg::Fields& fields, const Positions& order);

class KeyResolver {
public:
    // If asked to rehearse, it writes an event and rolls back before letting it hide an older one.
    KeyResolver(const Job& job, TableReader& table, Proposal& proposal, bool rehearses);

    // is_filtered says that the source has the key too, in a row that the filter found unchanged.
    void take(KeyGroup& group, const StoredRow* stored, bool is_filtered);
    // For a key's only event.
    void take(const Event& event, const StoredRow* stored);
    void delete_absent(const StoredRow& stored, Origin origin);

    // What resolve() asks of a key.
    template <typename F>
    void for_each(const F& visit) {
        group_->for_each([&](const Event& event) {
            if (event.origin.kind == taken_) visit(event);
        });
    }
    Event keep(int slot, const Event& event);
    static bool is(const Event& event, const Event& other) {
        return event.origin.number == other.origin.number;
    }
    Age against_head(const Event& event);
    Age against(const Event& event, const Event& other) {
        return age_between(version_of(event), event.row, version_of(other), other.row, order_);
    }
    bool stores_positions() const {
        return is_ordered() && stored_order_columns_.size() == job_.target.order_by.size();
    }
    static bool is_flawed(const Event& event) { return event.flaw.has_value(); }
    bool is_unplaced(const Event& event) const;
    bool is_bad(const Event& event) { return violation_of(event).has_value(); }
    bool same_content(const Event& event, const Event& other) { return maker_.same_content(event, other); }
    void decide(const Event& event, Verdict verdict);

private:
    // The stored row, or else the remembered delete.
    struct Head {
        Version version;
        pg::Row row;
    };

    static Age age_between(const Version& version, pg::Row row, const Version& other, pg::Row other_row,
                           VersionOrder& order);
    // Whether at least the first column of order_by is stored.
    bool is_ordered() const { return !stored_order_columns_.empty(); }
    Version version_of(const Event& event) const;
    bool forget_position_of_head();
    void find_head(pg::Row key, const StoredRow* stored, bool needs_arrival);
    void take_events(KeyGroup& group, Origin::Kind kind, const StoredRow* stored);
    void take_delete_source(KeyGroup& group, const StoredRow* stored);
    void close_rejects_of_source(KeyGroup& group);
    void close_rejects(KeyGroup& group, const Event& brought, const std::optional<Event>& good);
    bool is_overtaken(const Event& reject, const Event& brought);
    bool is_retry_needed(KeyGroup& group) const;
    std::optional<Violation> violation_of(const Event& event);
    void reject(const Event& event, bool is_superseded);
    void apply(const Event& event, bool is_tied);
    Violation conflict(const Event& event) const;
    Violation unordered(const Event& event) const;

    const Job& job_;
    TableReader& table_;
    Proposal& proposal_;
    bool rehearses_;
    MemoryContext context_ = CurrentMemoryContext;
    Positions stored_order_columns_;
    // By all of order_by, and by the part of it that the target stores.
    VersionOrder order_, stored_order_;
    ChangeMaker maker_;
    std::optional<ChangeChecker> checker_;
    pg::KeptRow kept_[2];

    // For the key in hand.
    KeyGroup* group_ = nullptr;
    Origin::Kind taken_ = Origin::Kind::Source;
    const StoredRow* stored_ = nullptr;
    std::optional<Head> head_;
    std::optional<TimestampTz> absent_at_;
    // Whether a resync may have forgotten the position of the head, which is asked only if that matters.
    bool may_be_forgotten_ = false;
};

}  // namespace loadguard
