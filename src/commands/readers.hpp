// Reading a target and its artefacts, wherever their rows are.
#pragma once

#include "catalog/target.hpp"
#include "model/catalog_access.hpp"
#include "pg/wire.hpp"
#include "table/identity.hpp"

namespace loadguard {

// No snapshot spans servers, so for a remote target the action waits for a load, and keeps the next from
// starting. Throws unless the caller may read the table.
void between_loads(Oid target, Action read);

// Runs reading.read() where the target's rows are.
template <typename Reading>
void gather(const Target& target, const Reading& reading, Snapshot snapshot, pg::RowStore& rows) {
    is_remote(target.relation) ? adapter().read(target, Reading::kReader, pg::encode(reading), rows)
                               : reading.read(target, CatalogAccess::this_server(), snapshot, rows);
}

}  // namespace loadguard
