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
