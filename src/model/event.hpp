// An event: one version of a key, or its delete, on its way from a source to the table or the rejects.
#pragma once

#include "model/cells.hpp"
#include "model/version.hpp"
#include "table/column_set.hpp"

namespace loadguard {

// Where an event came from.
struct Origin {
    enum class Kind : uint8 {
        Source,         // the number is among the source rows kept by Rejects::keep()
        DeleteSource,   // likewise, among those of the delete source
        Absence,        // a key that a full extract lacks
        Tombstone,      // a row of the tombstone table
        StillInSource,  // only a sign that the source has the key
        Withheld,       // only a sign that a rejected key change has yet to delete the key
        OldKey,         // the delete that goes with the key change in the source row of that number
        Implied,        // a delete that no source row stands for: by a truncate, or a rejected key change
        OpenReject,     // only a sign that the key has an open reject, of that number in OpenRejects
        Retry,          // an open reject tried again
    };

    bool operator==(const Origin& other) const { return kind == other.kind && number == other.number; }
    // Whether the event follows from another, and so is not among the staged rows.
    bool is_derived() const { return kind == Kind::OldKey || kind == Kind::Implied; }
    // Whether it is an event to act on, and not only a sign.
    bool is_record() const { return kind == Kind::Source || kind == Kind::Retry || is_derived(); }
    bool is_reject() const { return kind == Kind::OpenReject || kind == Kind::Retry; }

    Kind kind;
    int64 number = 0;
};

enum class Reason : uint8 { Conversion, Existence, DuplicateKey, Check, Uniqueness, ForeignKey, Malformed };

inline const char* reason_name(Reason reason) {
    constexpr const char* kNames[] = {"conversion", "existence",   "duplicate_key", "check",
                                      "uniqueness", "foreign_key", "malformed"};
    return kNames[static_cast<int>(reason)];
}

// Whether the event is good by itself, and other rows stand in its way.
inline bool relates_rows(Reason reason) {
    return reason == Reason::Uniqueness || reason == Reason::ForeignKey;
}

// Why an event is set aside.
struct Violation {
    Reason reason;
    std::string detail;
};

// What an event has only in a feed whose events can be partial.
struct Partial {
    static Partial from_datum(Datum bytea);
    Datum to_datum() const;

    // By column of the target.
    Cells cells;
    // The same in both halves of a key change, and otherwise 0.
    int64 link = 0;
    // Its place among the events of its key in its load. A reject may keep no other sign of that.
    int64 step = 0;
    // Whether it leaves out a column that its source can give.
    bool lacks_values = false;
    // Whether it is unknown if, or when, its values took effect.
    bool is_in_doubt = false;
    // A PSA's rejected record from a CSV file or a copy. It takes nothing from earlier events, and has cells
    // only to tell later ones which of its values are bad.
    bool is_whole = false;
    // For the new half of a key change that came as one event: the old key, as text.
    Strings old_key{};
};

// What a load has dropped for the sake of an event, and would do otherwise if that were rejected.
enum class Hides : uint8 {
    Nothing,
    // An older event of its key, which would count if this one were bad by itself.
    OlderEvent,
    // The row under an old key.
    OldKey,
};

struct Event {
    bool is_delete() const { return kind >= EventKind::Delete && kind <= EventKind::Truncated; }
    bool changes_key() const { return partial && !partial->old_key.empty(); }
    bool lacks_values() const { return partial && partial->lacks_values; }
    bool takes_earlier_values() const { return partial && !partial->is_whole; }
    int64 link() const { return partial ? partial->link : 0; }

    // The target's columns, which hold the key and the position, then any others that the options read.
    pg::Row row;
    Origin origin;
    EventKind kind = EventKind::Upsert;
    TimestampTz arrived_at = kArrivesNow;
    // What is wrong with it, whatever the table's rules are: mostly, a value did not convert.
    std::optional<Violation> flaw = std::nullopt;
    // The columns that it gives a value for, if those are not the source's.
    std::optional<ColumnSet> carried = std::nullopt;
    std::optional<Partial> partial = std::nullopt;
    Hides hides = Hides::Nothing;
};

// Makes the values that a partial event was filled with its own, for when their events will not be kept.
void keep_filled_values(Event& event);

// An event's origin, kind, arrival and cells as fields of a row, for sorters and stores.
struct EventFields {
    enum { kPacked, kArrivedAt, kPartial, kCount };

    static pg::Fields fields() {
        return {{"_lg_origin", INT8OID}, {"_lg_arrived_at", TIMESTAMPTZOID}, {"_lg_partial", BYTEAOID}};
    }

    static void write(const Event& event, pg::Row own) {
        own.set_int64(kPacked, int64{static_cast<uint8>(event.origin.kind)} << kOriginShift |
                                   event.origin.number << kNumberShift |
                                   static_cast<uint8>(event.hides) << kKindBits |
                                   static_cast<uint8>(event.kind));
        event.arrived_at == kArrivesNow ? own.set_null(kArrivedAt)
                                        : own.set_int64(kArrivedAt, event.arrived_at);
        event.partial ? own.set(kPartial, event.partial->to_datum()) : own.set_null(kPartial);
    }

    static Origin origin_in(pg::Row own) {
        const int64 packed = own.as_int64(kPacked);
        return {static_cast<Origin::Kind>(packed >> kOriginShift),
                (packed & ((int64{1} << kOriginShift) - 1)) >> kNumberShift};
    }

    static Event read(pg::Row row, pg::Row own) {
        Event event{row, origin_in(own),
                    static_cast<EventKind>(own.as_int64(kPacked) & ((1 << kKindBits) - 1)),
                    own.nulls[kArrivedAt] ? kArrivesNow : own.as_int64(kArrivedAt)};
        if (!own.nulls[kPartial]) event.partial = Partial::from_datum(own.values[kPartial]);
        event.hides = static_cast<Hides>((own.as_int64(kPacked) & ((1 << kNumberShift) - 1)) >> kKindBits);
        return event;
    }

private:
    // Sorting by the packed field gives the order in which a source's rows were kept.
    static constexpr int kOriginShift = 56, kNumberShift = 6, kKindBits = 4;
};

}  // namespace loadguard
