// Load ids. Rows that are restored or replicated without their log keep their row_load_id, so new ids must
// pass those, or the rows would be taken for a new load's.
#pragma once

#include "catalog/state.hpp"
#include "table/table_desc.hpp"

namespace loadguard {

int64 next_load_id();

// Scans the table, and makes every later id greater than those that it has. Returns the greatest of those.
int64 pass_stored_load_ids(Oid table);
// The same for a load that has its id already. Raises if a row has that one.
void require_new_load_id(const TableDesc& desc, int64 load_id);

// Whether a target has been filled with such rows between its registration and its first load, as on a
// subscriber. It reads a sample.
bool was_filled_from_elsewhere(const TableDesc& desc, const TargetState& state);

}  // namespace loadguard
