// Load ids. Rows that are restored or replicated without their log keep their row_load_id, so new ids must
// pass those, or the rows would be taken for a new load's.
#pragma once

#include "catalog/state.hpp"
#include "catalog/target.hpp"
#include "table/table_desc.hpp"

namespace loadguard {

int64 next_load_id();

// Scans the table, and makes every later id greater than those that it has.
void pass_stored_load_ids(Oid table);
// The same for a load that has its id already. Raises if a row has that one.
void require_new_load_id(const Target& target, int64 load_id);
// Likewise for a first load, as the target and its artefacts may have been filled since it was registered: on
// a subscriber, or from a dump of the data.
void require_new_first_load_id(const Target& target, const TableDesc& desc, const TargetState& state,
                               int64 load_id);

}  // namespace loadguard
