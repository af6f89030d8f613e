// Runs resolve() for one key of a keyed table at a time: finds its head, and acts on the verdicts.
#pragma once

#include "resolve/change_maker.hpp"
#include "resolve/key_changes.hpp"
#include "resolve/overtaking.hpp"
#include "resolve/past.hpp"
#include "resolve/truncates.hpp"
#include "validate/change_checker.hpp"

namespace loadguard {

// Newest first, with NULL as the oldest.
pg::SortKeys newest_first(const pg::Fields& fields, const Positions& order);

class KeyResolver final : public Past {
public:
    // If asked to rehearse, it writes an event and rolls back before letting it hide an older one.
    KeyResolver(const Job& job, TableReader& table, Proposal& proposal, const WithheldDeletes& withheld,
                bool rehearses);

    EventOrder& order() { return order_; }
    Truncates& truncates() { return truncates_; }

    // is_filtered says that the source has the key too, in a row that the filter found unchanged. Returns
    // whether an event took effect, if only by being what is stored already.
    bool take(KeyGroup& group, const StoredRow* stored, bool is_filtered);
    // For a key's only event.
    void take(const Event& event, const StoredRow* stored);
    void delete_absent(const StoredRow& stored, Origin origin);
    // Deletes the row if it is from before the load's truncate. Returns whether it was.
    bool truncate(const StoredRow& stored, const Event& truncate);
    // Whether the row is from before the load's latest truncate.
    bool is_truncated(const StoredRow& stored);

    // What the Folder asks of a key.
    void open(KeyGroup& group, const Event& earliest) override;
    Place place(const Event& event) override;
    bool has_row() const override { return stored_ != nullptr; }
    bool is_final(const Event& event) override;

    // What resolve() asks of a key.
    template <typename F>
    void for_each(const F& visit) {
        group_->for_each([&](const Event& event) {
            if (event.origin.kind == taken_ || event.origin.is_derived()) visit(event);
        });
    }
    Event keep(int slot, const Event& event);
    static bool is(const Event& event, const Event& other) { return event.origin == other.origin; }
    Age against_head(const Event& event);
    Age against(const Event& event, const Event& other) { return order_.against(event, other); }
    bool can_older_win() const { return order_.is_stored() || job_.target.has_partial_events(); }
    bool supersedes(const Event& reject, const Event& earlier);
    static bool is_flawed(const Event& event) { return event.flaw.has_value(); }
    bool is_unplaced(const Event& event) const { return order_.is_unplaced(event); }
    bool is_bad(const Event& event) { return violation_of(event).has_value(); }
    bool same_content(const Event& event, const Event& other) { return maker_.same_content(event, other); }
    void decide(const Event& event, Verdict verdict);

private:
    // The stored row, or else the remembered delete.
    struct Head {
        Version version;
        pg::Row row;
    };

    bool is_ordered() const { return order_.is_stored_in_part(); }
    bool forget_position_of_head();
    void find_head(pg::Row key, const StoredRow* stored, bool needs_arrival);
    void take_events(KeyGroup& group, Origin::Kind kind, const StoredRow* stored);
    void take_delete_source(KeyGroup& group, const StoredRow* stored);
    void retry_newer_rejects(KeyGroup& group, const StoredRow* stored);
    void close_overtaken_rejects(KeyGroup& group);
    void close_truncated_rejects(KeyGroup& group);
    void close_rejects(KeyGroup& group, const Event& brought, const std::optional<Event>& good);
    bool is_overtaken(const Event& reject, const Event& brought);
    void note_stand_ins(KeyGroup& group);
    std::optional<Reason> overtake(const Event& event);
    bool is_retry_needed(KeyGroup& group) const;
    void note_if_writing_may_fail(const Event& event);
    std::optional<Violation> violation_of(const Event& event);
    void reject(const Event& event, bool is_superseded);
    bool shares_position_of_head(const Event& event, bool is_tied) const;
    bool may_be_overtaken(const Event& event) const;
    Hides hidden_by(const Event& event) const;
    Event as_applied(Event event);
    void apply(const Event& event, bool is_tied);
    void reject_filled(Event event, const Violation& violation);
    void note_stale(const Event& event);
    bool is_head_truncated();
    Violation unordered(const Event& event) const;

    const Job& job_;
    TableReader& table_;
    Proposal& proposal_;
    const WithheldDeletes& withheld_;
    bool rehearses_;
    MemoryContext context_ = CurrentMemoryContext;
    EventOrder order_;
    Truncates truncates_;
    Overtaking overtaking_;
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
    bool has_applied_ = false, has_older_events_ = false;
    int64 applied_link_ = 0;
    // Whether a rejected key change has yet to delete it.
    bool awaits_delete_ = false;
    // Only for the Folder.
    std::optional<StoredRow> opened_;
    bool is_head_placed_ = false;
};

}  // namespace loadguard
