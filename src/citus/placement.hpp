// Putting a target's artefacts, and the rows in them, where Citus has put the target.
#pragma once

#include "catalog/target.hpp"
#include "table/table_desc.hpp"

namespace loadguard {

// Distributes those that are not yet, with the rows that they hold. Does nothing for a local target.
void place_on_citus(Target& target);

// Distributes a new PSA, if its landing is distributed.
void distribute_like_landing(Oid psa, Oid landing, const Strings& key);

// Moves each open reject whose key has been corrected to the shard of that key.
void rehome_rejects(const Target& target);
// A condition that a row of the reject table is such a one.
std::string is_misplaced_sql(const TableDesc& rejects, const std::string& distribution_column);

}  // namespace loadguard
