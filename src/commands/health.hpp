// How each registered table is doing, by its own log and by those of the tables that it depends on.
#pragma once

#include "catalog/recent_loads.hpp"

namespace loadguard {

// A table has the first that applies.
enum class Health : uint8 { Paused, Failing, Held, Blocked, Late, Ok };
const char* health_name(Health health);

struct TableHealth {
    Oid table = InvalidOid;
    std::string name;
    bool is_readable = false;
    Health health = Health::Ok;
    // The tables at the root of it, if it is blocked.
    std::vector<Oid> blocked_by;

    // A load that was interrupted counts as failed.
    std::optional<RecentLoad> last;
    // The last that says something about the table's health: it is not running, and was not skipped.
    std::optional<RecentLoad> last_verdict;
    // Newest first: enough to tell what is usual.
    std::vector<RecentLoad> successes;
    std::string expect_every;
};

// Of every registered table, by name. It takes no lock on any of them.
std::vector<TableHealth> read_health();

// Whether the last load aborted, or is far out of line with those before it.
bool is_unusual(const TableHealth& table);

}  // namespace loadguard
