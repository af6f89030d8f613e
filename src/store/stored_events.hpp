// Events at rest: in the reject table, the held tables and the tombstone table. This is a stored format.
//
// Each of those has the target's columns; load_id and _lg_number, which identify the row; and _lg_event, a
// JSON object with the rest. A reject or a tombstone is open while its resolved_by_load_id is NULL.
//
// - kind: an EventKind, such as "delete" or "bare_delete". An upsert has none.
// - arrived_at: the instant of the load that first read it, in microseconds since 2000. A held event that
//   arrived with its load has none.
// - columns: in a reject, by column id, the key of source_row or of its payload that fed the column, or null.
// - types: in a reject, by column id, the type of the source column that fed it, unless that is text or needs
// no cast.
// - incomplete: true in a reject that was too wide for a page, so that some values are only in source_row.
// - cells: of an event that may be partial, a Cell's letter for each column id.
// - step, link, old_key: the rest of its Partial.
// - line: in a reject from a file, its line. payload: true if source_row is itself a payload.
// - keyless: true in a reject whose key was missing or unreadable.
// - hides: in a held event, "older_event" or "old_key" if its load dropped that for its sake.
// - retry_of: in a reject that a held retry wrote, the identity of the open reject that failed again.
// - closed_by: the loads whose closing of the row has been undone.
// - opened_by: the undos that opened it.
#pragma once

#include <map>

#include "model/job.hpp"

namespace loadguard {

struct EventNote {
    // Of the first value of a row. NULL, as in a row that no load wrote, gives the defaults.
    static EventNote read(pg::Row jsonb);
    Datum to_jsonb() const;

    EventKind kind = EventKind::Upsert;
    std::optional<TimestampTz> arrived_at;
    // By column id; empty for a column that the event did not carry.
    Strings columns;
    bool is_incomplete = false;
    // Its cells go by column id.
    std::optional<Partial> partial = std::nullopt;
    int64 line = 0;
    bool is_payload = false;
    // Whether its key was missing or unreadable when it was rejected. The user may have filled the key in
    // since.
    bool lacked_key = false;
    Hides hides = Hides::Nothing;
    // By column id; empty unless a typed column fed it.
    Strings types{};
};

// From cells by column position to cells by column id, and back.
std::optional<Partial> partial_to_store(const Job& job, std::optional<Partial> partial);
std::optional<Partial> partial_as_stored(const Job& job, std::optional<Partial> stored);

// For each of the target's columns, the index of the key of a reject's source_row that fed it, or kNoColumn.
std::vector<int> source_keys_of(const Target& target, const TableDesc& desc, const EventNote& note,
                                const Strings& keys);

// Reads the notes of many rows, which are mostly alike.
class NoteReader {
public:
    // Valid until the next call.
    const EventNote& read(pg::Row jsonb);
    bool is_same_as_last() const { return is_same_as_last_; }

private:
    std::optional<std::string> bytes_;
    EventNote note_;
    bool is_same_as_last_ = false;
};

// Collects events, and writes them to a held table or the tombstone table.
class EventWriter {
public:
    EventWriter(const Job& job, Artefact artefact);

    // The flag is is_new_row in the upsert table, and in the tombstone table whether the row is closed from
    // the start.
    void add(const Event& event, bool flag = false);
    bool empty() const { return rows_.empty(); }
    // As this load's. Unless they are held, those that arrive now get its instant.
    void write(bool is_held);

private:
    const Job& job_;
    Artefact artefact_;
    pg::RowStore rows_;
    pg::Row row_;
};

// The events in a held table or the tombstone table that meet a condition, in which $1 is the parameter, and
// the columns _lg_event, _lg_load and _lg_resolved_by are the note, load_id and resolved_by_load_id.
void read_events(const Job& job, Artefact artefact, const std::string& condition, int64 parameter,
                 Callback<void(const Event&, bool is_new_row)> visit);

// Adds the events that a load holds in a held table or the tombstone table.
void read_held_events(const Job& job, Artefact artefact, int64 load_id,
                      Callback<void(const Event&, PreparedChange::Effect)> visit);

struct Reversed {
    int64 id;
    bool is_undo;
    // That load, and later ones that cancel out.
    const std::vector<int64>& harmless;
};

// For an undo: in the reject or tombstone table, closes the rows that a load opened, and opens those that it
// closed. With keys, it opens only the rows of those.
void reverse_closings(const Job& job, Artefact artefact, const Reversed& load, const Key& key,
                      const pg::RowStore* keys);

}  // namespace loadguard
