// Emptying a staging table by TRUNCATE, which writes no WAL for each row and leaves nothing to vacuum.
//
// Unlike DELETE, it keeps everyone out until the transaction ends, and takes the rows from older snapshots
// too. So it is only for a table that nobody else has a use for.
#pragma once

#include "pg/error.hpp"

namespace loadguard {

// Truncates the table if that is worth it, stands in nobody's way, and needs no waiting. `is_all_read` is
// asked once no one else can write. Returns false, having changed and locked nothing, if it did not.
bool truncate_if_harmless(Oid table, Callback<bool()> is_all_read);

}  // namespace loadguard
