// Makes whole events of partial ones, so that what resolves them need not know the difference.
//
// The events are sorted by key and position. Each key's are then walked from the oldest, along with its
// stored versions, its open rejects and the truncates, and each is filled from the row as it stood before it.
// A key that takes over another's values needs that key walked first, so a load with such key changes walks
// twice.
#pragma once

#include "resolve/folded_row.hpp"
#include "resolve/key_changes.hpp"
#include "resolve/past.hpp"
#include "resolve/truncates.hpp"
#include "store/own_columns.hpp"

namespace loadguard {

class Folder {
public:
    using Outlet = Callback<void(const Event&)>;

    struct Parts {
        const Feed& feed;
        const Key& key;
        EventOrder& order;
        Truncates& truncates;
        Tombstones& tombstones;
        const WithheldDeletes& withheld;
        Tally& tally;
        // Only for a PSA.
        OwnColumns* own = nullptr;
    };

    Folder(const Job& job, const Parts& parts);

    // An event of the source or a reject, with a key. `may_be_half` is that of its Reading.
    void add(Event event, bool may_be_half = false);
    // In a full load, the columns that some payload has.
    const ColumnSet& columns_of_extract() const { return seen_; }
    // For a PSA: a stored key, which a truncate may end.
    void add_key(pg::Row key);
    // Once only, after Truncates::finish(). Passes on all the events but the open rejects that are not
    // retried.
    void fold(Past& past, Outlet outlet);

private:
    // One event, at its turn in the walk. If it has no flaw, it is filled.
    struct Turn {
        Event event;
        bool is_behind, is_last;
    };
    using Visit = Callback<void(const Turn&)>;

    std::unique_ptr<EventSorter> new_sorter() const;
    void want(const Event& upsert);
    void add_old_key(Event deleted);
    void collect_takeovers(Past& past);
    void fold_key(KeyGroup& group, Past& past, Outlet outlet);
    void put_in_order(KeyGroup& group);
    void walk(KeyGroup& group, Past& past, Visit visit);
    int64 walk_tie(KeyGroup& group, int64 start, Past& past, Visit visit);
    bool takes_live_key(const Event& event, const Past::Place& place);
    bool differ(const Event& event, const Event& other);
    Past::Place advance(const Event& event, Past& past);
    void pass_truncates(const Event* until, Past& past, Visit visit);
    void take_turn(Turn turn, bool is_in_conflict, Past& past, Visit visit);
    void complete_cells(Event& event);
    void take_over(Event& event);
    void hand_over(const Event& deleted);
    void remember_last_values(const Event& deleted);

    const Job& job_;
    Parts parts_;
    std::unique_ptr<EventSorter> sorter_;
    KeyChanges key_changes_;
    FoldedRow row_;
    RowEncoder encoder_;
    // The columns that the source can give, and those that some event of it has.
    ColumnSet supplied_, seen_;
    pg::KeptRow first_of_tie_;
    pg::Row filled_;

    // The links that upserts have, each with whether the upsert is passed on.
    pg::PagedMap wanted_;
    // The same links, unless they are too many to name in a query.
    std::vector<int64> few_wanted_;
    Takeovers takeovers_;
    bool is_collecting_ = false, has_late_delete_ = false, has_taken_live_key_ = false;

    // For the key in hand.
    pg::Row key_;
    int64 step_ = 0;
    size_t next_truncate_ = 0;
    // For the first walk. A key's last events may be the deletes that key changes away from it imply. This
    // counts the events before those.
    int64 events_before_moving_out_ = 0;
    // Whether the walk is at the key's last position, or among those deletes.
    bool has_ended_ = false;
    // The key has ended in the walk, but by a rejected event. So the target still has it, for a truncate to
    // end.
    bool is_delete_withheld_ = false;
    // A key change of this load has led to it. That may raise its steps, so the first walk does not know
    // them.
    bool has_moved_in_ = false;
};

}  // namespace loadguard
