// Merges one key's incoming records with its stored ones, in order of time, and decides which to append.
#pragma once

#include <map>
#include <set>

#include "resolve/event_sorter.hpp"
#include "resolve/order_check.hpp"
#include "resolve/record_content.hpp"
#include "resolve/resolve.hpp"
#include "store/batch.hpp"
#include "validate/row_checker.hpp"

namespace loadguard {

class Timeline {
public:
    Timeline(const Job& job, TableReader& table, Batch& batch);

    // Calls back with the address of each stored record that it reads, the key's latest among them.
    void merge(KeyGroup& group, Callback<void(RowAddress)> reached);
    // Appends a delete record with the last values of a key that a snapshot lacks.
    void append_delete(pg::Row latest, TimestampTz at);

    bool orders_by_text() const { return order_check_.is_needed(); }
    // The timestamp of the latest stored record that follows all the incoming ones of its key.
    TimestampTz later_record() const { return later_record_; }

    // Whether some record gives a value for a column whose default the others were leaving to the insert.
    bool lacks_defaults() const { return checker_.unknown_in_new_rows().has_any(batch_.written.positions()); }

private:
    // The events from `start` up to `end` share a position.
    struct Run {
        int64 start, end;
        int64 records;  // those that are not just signs
    };

    Age age(pg::Row record, pg::Row other) const {
        return age_of_record(position_order_.compare(record, other));
    }
    void read_stored(KeyGroup& group, Callback<void(RowAddress)> reached);
    void pass_stored_before(pg::Row incoming);
    void remember(pg::Row row, bool is_delete);
    void note_latest(const Event& record);
    void note_last_arrival(KeyGroup& group, const Run& run);
    void pass_reject(pg::Row position);
    Run run_from(KeyGroup& group, int64 start);
    bool merge_run(KeyGroup& group, const Run& run, bool is_first);
    bool match_stored(KeyGroup& group, const Run& run);
    bool take(const Event& record, bool is_first, bool is_last);
    bool append_record(const Event& record);
    bool is_before_latest_in_snapshot(const Event& record);
    bool is_late(const Event& record);
    void revive(KeyGroup& group, bool was_unchanged);
    void follow_delete(pg::Row record);
    void remember_dropped();
    void append_dropped(pg::Row key);
    // As append_delete, for the key in hand, whose record ids are known.
    void append_absence(pg::Row latest, TimestampTz at);
    bool take_id_before(pg::Row later);
    void take_last_values(const Cells& cells, const ColumnSet& given);
    bool take_identity();
    void derive(const ColumnSet& given);
    void fill_own_columns();
    void add_to_batch(bool is_delete, bool was_live);
    void close_rejects(KeyGroup& group, const Run& run, const Event& accepted);
    bool is_repeat(const Event& record);
    void reject(const Event& record, const Violation& violation);
    void reject_duplicate(const Event& record, const char* problem);
    void count_unchanged(const Event& record) {
        batch_.tally.unchanged += record.origin.is_derived() ? 0 : 1;
    }

    const Job& job_;
    const PsaDesc& psa_;
    TableReader& table_;
    Batch& batch_;
    TupleDesc stored_description_;
    pg::SortKeys stored_keys_;
    pg::RowOrder position_order_, stored_order_;
    VersionOrder sequence_order_;
    OrderCheck order_check_;
    RecordContent content_;
    RowChecker checker_;
    std::optional<ColumnSet> not_own_;
    bool has_lost_repeat_ = false;
    pg::KeptRow previous_, run_start_, dropped_row_, new_latest_row_;

    pg::Row row_;
    TimestampTz later_record_ = DT_NOBEGIN;

    // For the key in hand.
    bool has_previous_ = false, previous_is_delete_ = false, follows_reject_ = false;
    int64 end_of_incoming_ = 0;
    std::optional<pg::RowSorter> stored_ahead_;
    std::optional<pg::Row> next_stored_;
    std::map<int64, int64> last_record_id_;  // by timestamp
    // Only for a retry: the timestamps and record ids that are taken.
    std::set<std::pair<int64, int64>> identities_;
    // Whether a retry could put a record among those in hand; and the repeat, if any, that is the last of
    // them.
    bool has_rejects_ = false;
    std::optional<Event> dropped_;
    // If the latest record is one that this retry appends: that record, or else the last that repeats it.
    std::optional<Event> new_latest_;
};

}  // namespace loadguard
