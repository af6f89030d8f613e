// The rows that one load sets aside.
#pragma once

#include "store/file_lines.hpp"
#include "store/open_rejects.hpp"

namespace loadguard {

class Rejects {
public:
    // The columns are those that the source supplies; a rejected upsert shows no others.
    Rejects(const Job& job, ColumnSet supplied);

    // Keeps a row of the source or the delete source as it arrived, in case it is rejected later.
    Origin keep(Origin::Kind kind, MinimalTuple raw);

    // A retry that fails again stays open, and gets no new row. A superseded event is older than another of
    // its key, so there is nothing to put right, and its reject is closed from the start.
    void add(const Event& event, const Violation& violation, bool is_superseded = false);

    // Those without a key are to be closed from the start.
    void supersede_keyless() { supersedes_keyless_ = true; }

    // In an extract of payloads, a row that lacks one of these columns has NULL there. A row without a key is
    // rejected before they are known.
    void note_columns_of_extract(const ColumnSet& columns) { of_extract_ = columns.positions(); }

    OpenRejects& earlier() { return earlier_; }
    // Until they are written. Each row starts with the target's columns.
    void for_each(pg::RowCallback visit) { rows_.for_each(visit); }
    // The links of the key changes that are open rejects after this load, old and new.
    void for_each_key_change(Callback<void(int64)> visit);
    int64 count() const { return count_; }
    int64 count_from_source() const { return count_from_source_; }

    // For a load that succeeds; also closes the earlier ones that it has overtaken.
    void write();
    // For an aborted load or a dry run. What it would have closed is noted for approve.
    void write_for_reading();

private:
    JsonRow source_row_of(const Event& event, const JsonWriter& json);
    const EventNote& note_of_columns(Origin::Kind origin);
    Datum note_of(const Event& event, bool is_incomplete, bool lacks_key, bool is_held, const FileLine* line);
    std::optional<FileLine> line_of(const Event& event, const JsonWriter& json);
    void complete_cells(Event& event) const;
    void complete(bool is_held, pg::RowCallback visit);
    void insert(bool is_held);
    void insert_rows(const pg::RowStore& rows, bool is_held, bool may_be_rerun);

    const Job& job_;
    MemoryContext context_ = CurrentMemoryContext;
    ColumnSet supplied_;
    Positions of_extract_;
    OpenRejects earlier_;
    std::optional<pg::RowStore> arrivals_[2];  // by Origin::Kind
    std::optional<FileLines> file_lines_;
    pg::RowStore rows_;
    pg::Row row_;
    // For an approve: the columns that it writes.
    TupleDesc held_description_ = nullptr;
    std::map<std::tuple<Origin::Kind, EventKind, bool, bool>, Datum> notes_;
    std::map<Origin::Kind, EventNote> notes_of_columns_;
    std::optional<Violation> obstacle_to_undo_;
    bool supersedes_keyless_ = false;
    int64 count_ = 0, count_from_source_ = 0;
};

// A condition that no open reject arrived as this row did, whatever its columns were called then. A PSA's
// reject stays open until its record is accepted, so a rerun of a delta needs no second one.
std::string is_unseen_sql(const Target& target, const char* source_row, const char* note);

}  // namespace loadguard
