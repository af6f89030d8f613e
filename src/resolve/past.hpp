// What the target has stored of one key at a time, as the Folder needs it.
#pragma once

#include "resolve/event_sorter.hpp"

namespace loadguard {

class Past {
public:
    struct Place {
        // The latest stored version that is not after the event, unless an earlier call gave it. Its row
        // lasts until another is given.
        std::optional<Event> version;
        // Whether a stored version is after the event.
        bool is_behind = false;
    };

    virtual ~Past() = default;

    // For the group's key. No event will be earlier than the one given.
    virtual void open(KeyGroup& group, const Event& earliest) = 0;
    // Call for the events in order.
    virtual Place place(const Event& event) = 0;
    // Whether there is a row that an upsert would change in place, even after a delete in the same load.
    virtual bool has_row() const = 0;
    // Whether the event, which is its key's last, will be applied, so that the earlier ones do not matter.
    virtual bool is_final(const Event&) { return false; }
};

}  // namespace loadguard
