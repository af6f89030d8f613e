// An event: one version of a key, or its delete, on its way from a source to the table or the rejects.
#pragma once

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
        OpenReject,     // only a sign that the key has an open reject, of that number in OpenRejects
        Retry,          // an open reject tried again
    };

    Kind kind;
    int64 number = 0;
};

struct Event {
    bool is_delete() const { return kind != EventKind::Upsert; }

    // The target's columns, which hold the key and the position, then any others that the options read.
    pg::Row row;
    Origin origin;
    EventKind kind = EventKind::Upsert;
    TimestampTz arrived_at = kArrivesNow;
    // The detail of a value that did not convert.
    std::optional<std::string> flaw = std::nullopt;
    // The columns that it gives a value for, if those are not the source's.
    std::optional<ColumnSet> carried = std::nullopt;
};

// An event's origin, kind and arrival as fields of a row, for sorters and stores.
struct EventFields {
    enum { kPacked, kArrivedAt, kCount };

    static pg::Fields fields() { return {{"_lg_origin", INT8OID}, {"_lg_arrived_at", TIMESTAMPTZOID}}; }

    static void write(const Event& event, pg::Row own) {
        own.set_int64(kPacked, int64{static_cast<uint8>(event.origin.kind)} << kOriginShift |
                                   event.origin.number << kKindBits | static_cast<uint8>(event.kind));
        event.arrived_at == kArrivesNow ? own.set_null(kArrivedAt)
                                        : own.set_int64(kArrivedAt, event.arrived_at);
    }

    static Event read(pg::Row row, pg::Row own) {
        const int64 packed = own.as_int64(kPacked);
        return {row,
                {static_cast<Origin::Kind>(packed >> kOriginShift),
                 (packed & ((int64{1} << kOriginShift) - 1)) >> kKindBits},
                static_cast<EventKind>(packed & ((1 << kKindBits) - 1)),
                own.nulls[kArrivedAt] ? kArrivesNow : own.as_int64(kArrivedAt)};
    }

private:
    // Sorting by the packed field gives the order in which a source's rows were kept.
    static constexpr int kOriginShift = 56, kKindBits = 4;
};

enum class Reason : uint8 { Conversion, Existence, DuplicateKey, Check, Uniqueness, ForeignKey };

inline const char* reason_name(Reason reason) {
    constexpr const char* kNames[] = {"conversion", "existence",  "duplicate_key",
                                      "check",      "uniqueness", "foreign_key"};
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

}  // namespace loadguard
