// Merges one key's incoming records with its stored ones, in order of time, and decides which to append.
#pragma once

#include <map>

#include "resolve/candidates.hpp"
#include "resolve/order_check.hpp"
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
    // Whether some key has a stored record later than an incoming one.
    bool met_later_record() const { return met_later_record_; }

private:
    // The candidates from `start` up to `end` share a position.
    struct Run {
        int64 start, end;
        int64 records;  // those that are not just signs
    };

    void read_stored(KeyGroup& group, Callback<void(RowAddress)> reached);
    void pass_stored_before(pg::Row incoming);
    void remember(pg::Row row, bool is_delete);
    Run run_from(KeyGroup& group, int64 start);
    bool merge_run(KeyGroup& group, const Run& run, bool is_first);
    bool match_stored(KeyGroup& group, const Run& run);
    bool take(const Candidate& record, bool is_first, bool is_last);
    bool append_record(const Candidate& record);
    bool is_before_latest_in_snapshot(const Candidate& record);
    bool is_late(const Candidate& record);
    void revive(KeyGroup& group, bool was_unchanged);
    bool take_id_before(pg::Row later);
    void derive(const ColumnSet& given);
    void add_to_batch(bool is_delete, bool was_live);
    void close_rejects(KeyGroup& group, const Run& run, const Candidate& accepted);

    bool same_content(const Candidate& record, pg::Row other, bool other_is_delete);
    bool has_derived_checksum(pg::Row stored);
    bool is_corrected_by(const Candidate& reject, const Candidate& accepted);
    bool is_repeat(const Candidate& record);
    void reject_duplicate(const Candidate& record, const char* problem);
    void count_unchanged() { batch_.tally.unchanged++; }

    const Job& job_;
    const PsaDesc& psa_;
    TableReader& table_;
    Batch& batch_;
    TupleDesc stored_description_;
    pg::SortKeys stored_keys_;
    pg::RowOrder position_order_, stored_order_;
    VersionOrder sequence_order_;
    OrderCheck order_check_;
    Positions compared_;
    RowEncoder encoder_;
    RowChecker checker_;
    pg::KeptRow previous_, run_start_;
    pg::Row row_;
    bool met_later_record_ = false;

    // For the key in hand.
    bool has_previous_ = false, previous_is_delete_ = false;
    std::optional<pg::RowSorter> stored_ahead_;
    std::optional<pg::Row> next_stored_;
    std::map<int64, int64> last_record_id_;  // by timestamp
};

}  // namespace loadguard
