// The index by which a check finds the rows that the load in hand wrote.
#pragma once

#include "catalog/checks.hpp"

namespace loadguard {

// Indexes row_load_id if one of the checks looks rows up by it. Otherwise drops the index that this made, as
// every load pays for it.
void index_for_checks(Oid table, const std::vector<Check>& checks);

}  // namespace loadguard
