// Reading a target and its artefacts, wherever their rows are.
#pragma once

#include "change/site.hpp"
#include "citus/tasks.hpp"
#include "pg/wire.hpp"
#include "registry/target.hpp"

namespace loadguard {

// Citus has no snapshot across nodes, so there the action waits for a load, and keeps the next from starting.
// Throws unless the caller may read the table.
void between_loads(Oid target, Action read);

void read_shards(const Target& target, Task task, const std::string& arguments, pg::RowStore& rows);

// Runs reading.read() here, or else on each shard.
template <typename Reading>
void gather(const Target& target, const Reading& reading, Snapshot snapshot, pg::RowStore& rows) {
    distribution_of(target.relation) ? read_shards(target, Reading::kTask, pg::encode(reading), rows)
                                     : reading.read(target, Site::this_server(), snapshot, rows);
}

}  // namespace loadguard
