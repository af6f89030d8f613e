// <t>_tombstone: what is known of a key that no stored row shows.
//
// For a keyed table, a key's open row is its latest delete. It counts only while the key has no row. A
// version that an undo or a retry wrote has a closed row too, which says when the version first arrived. For
// a PSA, a key's open row is the latest repeat or absence that was dropped while the key had an open reject.
#pragma once

#include "store/stored_events.hpp"
#include "table/table_reader.hpp"

namespace loadguard {

class Tombstones {
public:
    // The order is that of the columns which hold a keyed row's position.
    Tombstones(const Job& job, Key key, Positions order);

    // The key's open row. Valid until the next call.
    std::optional<Event> find(pg::Row key);
    // When a version of a keyed row first arrived, given its key and row_* columns.
    TimestampTz arrival_of(pg::Row version);

    // Takes the place of the key's open row.
    void replace(const Event& event);
    // For a version that is written now, but arrived earlier.
    void note_arrival(const Event& version);

    void write();
    // Instead of write(), for an aborted load or a dry run.
    void hold();
    // Ends the index scan.
    void close();

private:
    struct Table {
        Table(const Job& job, const Key& target_key);

        TableDesc desc;
        // For each column of the target, its position here, or kNoColumn.
        Positions position_of;
        int load_id, resolved_by, note;
        Key key;
        TableReader reader;
        pg::Row probe;
    };

    void for_each_of_key(pg::Row key, Callback<void(const StoredRow&)> visit);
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
    std::optional<bool> has_rejects_;
};

// Deletes all of a target's, for when they no longer mean anything.
void forget_tombstones(const Target& target);

}  // namespace loadguard
