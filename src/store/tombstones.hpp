// <t>_tombstone: what is known of a key that no stored row shows. A row is open, and in force, until a later
// load closes it by setting resolved_by_load_id.
//
// A keyed table's key has up to two open rows, which count only while it has no stored row: its latest
// flagged delete, and its latest absence. Two more kinds are about a stored version, and are upserts. A
// closed one says when a version that an undo or a retry wrote first arrived. An open one says that only its
// own arrival orders the version: a resync has rejected the key, or it came again behind a rejected key
// change.
//
// For a PSA, a key's open row is the latest repeat or absence that was dropped while the key had an open
// reject.
//
// Both kinds of target have an open row with no key for the latest truncate. A closed row of kind LastValues
// has the newest row that a load deleted, where the other half of a key change could come with the next.
#pragma once

#include "store/stored_events.hpp"
#include "table/table_reader.hpp"

namespace loadguard {

class Tombstones {
public:
    // The order is that of the columns which hold a keyed row's position.
    Tombstones(const Job& job, Key key, Positions order);

    // The key's open row, unless that is a keyed table's absence. Valid until the next call.
    std::optional<Event> find(pg::Row key);
    // When the key was last deleted for being absent.
    std::optional<TimestampTz> absent_at(pg::Row key);
    // When a version of a keyed row first arrived, given its key and row_* columns.
    TimestampTz arrival_of(pg::Row version);

    // The open truncates. Undoing a load that is not the latest can leave two.
    void for_each_truncate(Callback<void(const Event&)> visit);
    // Only those with one of the links, if any are given.
    void for_each_last_values(const std::vector<int64>& links, Callback<void(const Event&)> visit);

    // Takes the place of the key's open row of that sort, or of the open truncate.
    void replace(const Event& event);
    // For a resync: from now on, the stored row with this row's key counts as having no position.
    void forget_position(pg::Row row);
    // For a version that is written now, but arrived earlier.
    void note_arrival(const Event& version);

    void write();
    // Instead of write(), for an aborted load or a dry run.
    void hold();
    // Ends the index scan.
    void close();

private:
    struct Table {
        Table(const Job& job, const Key& target_key, const Positions& kept_columns);

        TableDesc desc;
        // For each column of the target, its position here, or kNoColumn.
        Positions position_of;
        int load_id, resolved_by, note;
        Key key;
        TableReader reader;
        pg::Row probe;
    };

    void for_each_of_key(pg::Row key, Callback<void(const StoredRow&)> visit);
    bool stands_apart(EventKind kind) const { return kind == EventKind::Absence && !job_.target.is_psa; }
    void for_each_open(pg::Row key, bool apart, Callback<void(const StoredRow&, const EventNote&)> visit);
    void add(const Event& event, bool is_closed);
    bool has_rejects();
    void close_replaced();

    const Job& job_;
    Key key_;
    Positions order_, kept_columns_;
    // Only if it has any rows.
    std::optional<Table> table_;
    NoteReader notes_;
    pg::KeptRow found_;
    pg::Row row_;
    EventWriter added_;
    pg::RowStore replaced_;
    bool replaces_truncate_ = false;
    std::optional<bool> has_rejects_;
};

// For a PSA with no open reject: deletes those that only a retry needs.
void forget_dropped_records(const Target& target);

// After the key option has changed. The history says what the new key of a deleted row was; the other
// tombstones go, with a warning.
void rekey_tombstones(const Target& target, const Strings& old_key);

}  // namespace loadguard
