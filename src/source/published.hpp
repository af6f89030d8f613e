// Emptying a staging table that logical replication publishes.
//
// Such a table has no key. A subscriber looks for each deleted row by a scan, and stops for good at a column
// whose type has no equality, such as json. It has no trouble with a TRUNCATE.
#pragma once

#include "pg/error.hpp"

namespace loadguard {

// Truncates the table if subscribers would gain by it and that can be done without waiting. `is_all_read` is
// asked once no one else can write. Returns false, having changed and locked nothing, if it did not.
bool truncate_for_subscribers(Oid table, Callback<bool()> is_all_read);

}  // namespace loadguard
