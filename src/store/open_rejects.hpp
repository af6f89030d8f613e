// The rejects that earlier loads left open: reading them, making rows of them again, and closing them.
#pragma once

#include "model/event.hpp"
#include "model/job.hpp"
#include "pg/paged_array.hpp"
#include "pg/query.hpp"
#include "store/reject_reader.hpp"
#include "store/stored_events.hpp"
#include "table/column_set.hpp"

namespace loadguard {

// A uuid by which a row of the reject table, aliased as t, is known again after a correction or a restore.
std::string reject_identity_sql(const Target& target);

// SQL for two more uuids of that row. A held load stores both for each reject that passed its retry, so that
// approve can tell whether the user has edited the reject since: it then has the stored `was_tried`, but not
// the stored `values`. Dropping a column changes both, and so is not taken for an edit.
struct RejectMarks {
    RejectMarks(const Target& target, const TableDesc& desc);

    std::string was_tried, values;
};

// After the key option has changed. A retry then reads a key change's old key from source_row.
void forget_old_keys(const Target& target);

class OpenRejects {
public:
    explicit OpenRejects(const Job& job);

    // After read(): whether the load began with none open.
    bool were_none() const;

    // From now on read() may leave out those that are not tried again, unless their key has been noted.
    // Returns false if it will not, as that would save nothing or the load needs them all.
    bool narrow(const Key& key);
    // The row has the target's columns.
    void note_key(pg::Row row);
    // Undoes narrow().
    void widen() { keys_.reset(); }
    // Once only. Each is an event with the target's columns, of origin Retry, or OpenReject if this load does
    // not try it again. A retry counts as closed until keep_open() is called for it.
    void read(Callback<void(const Event&)> visit);

    Reason reason(Origin origin) const { return entries_.get(origin.number).reason; }
    ItemPointerData tid(Origin origin) const { return entries_.get(origin.number).tid; }
    bool lacked_key(Origin origin) const { return entries_.get(origin.number).lacked_key; }
    // The links of those that changed a key and stay open.
    void for_each_key_change(Callback<void(int64)> visit) const;
    bool is_closed(Origin origin) const { return entries_.get(origin.number).closed; }
    void close(Origin origin) { set_closed(origin, true); }
    // As after read(), for a retry that has been kept open.
    void try_again(Origin origin) { set_closed(origin, true, true); }
    void keep_open(Origin origin) { set_closed(origin, false); }
    void keep_open(Origin origin, const Violation& violation);

    // For a load that is held: from now on, closing a reject only notes that approve is to close it.
    void put_off_closing() { is_held_ = true; }

    // Marks the closed ones in the reject table, and tells a user who asked for a retry why the others
    // remain.
    void write();
    // Closes those that earlier loads left and that meet a condition on the reject table, aliased as t, but
    // for any that were kept open.
    void close_where(const std::string& condition, const pg::RowStore* scopes);

private:
    struct Entry {
        ItemPointerData tid;
        Reason reason;
        bool closed;
        // Closed by its own retry, and not by another event.
        bool has_passed;
        bool is_kept;
        int64 key_change, line;
        bool is_incomplete, lacked_key;
    };

    void set_closed(Origin origin, bool closed, bool has_passed = false);
    void select_into(pg::RowStore& rows, const std::string& condition, pg::Planning planning);
    void select_of_noted_keys(pg::RowStore& rows);
    bool is_retried(Reason reason, bool is_delete) const;
    void mark_tried();
    void write_failures();
    std::string filled_in_sql() const;
    std::string update_failures_sql() const;
    std::string hold_failures_sql() const;
    void collect_tids(bool Entry::*is_chosen, pg::RowStore& tids);
    void close_rows(const std::string& condition, const pg::RowStore* tids, const pg::RowStore* scopes);

    const Job& job_;
    Positions columns_;
    bool is_held_ = false;
    pg::PagedArray<Entry> entries_;
    pg::RowStore restored_, failures_;
    RejectReader reader_;
    // Only while narrowed.
    std::optional<pg::RowStore> keys_;
    Key key_;
    int64 most_keys_ = 0;
};

}  // namespace loadguard
