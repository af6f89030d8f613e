// The rejects that earlier loads left open: reading them, making rows of them again, and closing them.
#pragma once

#include <map>

#include "model/job.hpp"
#include "model/origin.hpp"
#include "pg/paged_array.hpp"
#include "source/json_reader.hpp"
#include "table/column_set.hpp"

namespace loadguard {

struct OpenReject {
    Origin origin;  // of kind Retry, or OpenReject if this load does not try it again
    pg::Row row;    // the target's columns
    bool is_delete;
    // Only for a retry: the columns that the row gives a value for, and a value that still does not convert.
    ColumnSet supplied;
    std::optional<std::string> flaw;
};

// A uuid by which a row of the reject table, aliased as t, is known again after a correction or a restore.
std::string reject_identity_sql(const Target& target);
// The same for a row that has a source_row, from the SQL for its columns.
std::string reject_identity_sql(const std::string& load_id, const std::string& operation,
                                const std::string& source_row);

class OpenRejects {
public:
    explicit OpenRejects(const Job& job);

    // Once only. A retry counts as closed until keep_open() is called for it.
    void read(Callback<void(const OpenReject&)> visit);

    Reason reason(Origin origin) const { return entries_.get(origin.position).reason; }
    ItemPointerData tid(Origin origin) const { return entries_.get(origin.position).tid; }
    // Whether a retry deletes a key because the source lacked it, rather than for a delete flag.
    bool is_tombstone(Origin origin) const { return entries_.get(origin.position).is_tombstone; }
    // The instant of the load that rejected the row.
    TimestampTz rejected_at(Origin origin);

    void close(Origin origin) { set_closed(origin, true); }
    void keep_open(Origin origin) { set_closed(origin, false); }
    void keep_open(Origin origin, const Violation& violation);

    // For a load that is held: from now on, closing a reject only notes that approve is to close it.
    void put_off_closing() { is_held_ = true; }

    // Marks the closed ones in the reject table, and tells a user who asked for a retry why the others
    // remain.
    void write();
    // Closes those that earlier loads left and that meet a condition on the reject table, aliased as t.
    void close_where(const std::string& condition, const pg::RowStore* scopes);

private:
    struct Entry {
        int64 load_id;
        ItemPointerData tid;
        Reason reason;
        bool closed;
        bool is_tombstone;
    };

    void set_closed(Origin origin, bool closed);
    void select_into(pg::RowStore& rows);
    bool is_retried(Reason reason, bool is_delete) const;
    bool has_delete_flag(const JsonMembers& arrived) const;
    void restore(OpenReject& reject, Reason reason, const JsonMembers& arrived);
    Conversion read_again(int column, const JsonbValue& arrived);
    Conversion check_domain(int column, pg::Row row);
    void write_failures();
    void close_rows(const std::string& condition, const pg::RowStore* tids, const pg::RowStore* scopes);

    const Job& job_;
    MemoryContext context_;
    Positions columns_, order_;
    bool is_held_ = false;
    pg::PagedArray<Entry> entries_;
    pg::RowStore restored_, failures_;
    std::map<int64, TimestampTz> stamps_;
    std::vector<std::optional<Converter>> from_stored_;
    std::vector<std::optional<JsonConverter>> from_arrived_;
    Strings known_keys_;
    std::vector<int> key_of_column_;
};

}  // namespace loadguard
