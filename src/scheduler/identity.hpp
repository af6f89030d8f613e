// Whose privileges a worker lends to the code that a table's owner has put on it.
#pragma once

#include "pg/util.hpp"

namespace loadguard {

// For a load that enqueue_all or load_every queued, where nobody chose to trust the table's present owner.
// A superuser runs it as that owner. Throws for another role that has ceased to own the table.
void without_trusting_owner(Oid table, Action load);

}  // namespace loadguard
