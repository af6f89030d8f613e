// What ordering needs to know of an event, a stored row or a remembered delete. Nothing here needs the
// server.
#pragma once

#include <cstdint>

namespace loadguard {

enum class EventKind : uint8_t {
    Upsert,
    // A delete that the source flagged, at a position of its own.
    Delete,
    // A flagged delete with no order_by values. Once applied, it lies just after the row that it deleted.
    BareDelete,
    // The key is missing from a full extract, or is listed in the delete source.
    Absence,
    // A truncate has deleted the key's row.
    Truncated,
    // The rest change no one key. A truncate has a position and no key.
    Truncate,
    // It says nothing, as a transaction's begin does.
    Skip,
    // Only as rejects: the flag is no known operation, or the payload is not valid.
    UnknownFlag,
    Unreadable,
    // Only among the tombstones: the last values of a deleted row, for a new key that may yet take them over.
    LastValues,
};

// The arrival of what the load in hand has read: later than anything stored.
constexpr int64_t kArrivesNow = INT64_MAX;

struct Version {
    EventKind kind;
    // Whether its order_by values can be compared.
    bool has_position;
    // The instant of the load that first read it. A retry or an undo does not change this.
    int64_t arrived_at;
};

}  // namespace loadguard
