// What the target and its artefacts hold about one key, in no order.
#pragma once

#include "change/site.hpp"
#include "citus/tasks.hpp"
#include "pg/wire.hpp"
#include "registry/target.hpp"

namespace loadguard {

struct RowEvents {
    static constexpr Task kTask = Task::Timeline;

    // instant, operation, load_id, reason, detail, place and changes.
    static pg::Fields fields();
    void read(const Target& target, Site& site, Snapshot snapshot, pg::RowStore& rows) const;

    // A JSON object.
    std::string key;
};

inline void carry(pg::Wire& wire, RowEvents& events) { wire(events.key); }

}  // namespace loadguard
