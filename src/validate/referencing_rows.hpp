// What stands in the way when a row of the target goes, or its referenced values change, in other tables.
//
// Each table is read as its owner, as the server's own foreign-key checks do: a caller needs no privilege on
// it.
#pragma once

#include <set>

#include "model/catalog_access.hpp"
#include "table/constraints.hpp"

namespace loadguard {

// The fields of a store of a foreign key's values: the number of a change, then v0, v1 and so on.
pg::Fields reference_fields(const ForeignKey& key, bool at_parent);

// Whether an action changes the referencing rows, rather than refusing.
bool alters_children(char action);

// Calls back with each of the given-up values that a row references.
void find_referenced(const ForeignKey& key, const pg::RowStore& given_up, pg::RowCallback found);

// A registered table that a key's action, or one that it sets off in turn, could alter.
std::optional<std::string> registered_within_reach(CatalogAccess& catalog, const ForeignKey& key,
                                                   bool is_delete);

// Follows a key's action, and those that it sets off in turn. Calls back with each change that would
// alter a row of a registered table, and that table's name.
void find_altering_registered(CatalogAccess& catalog, const ForeignKey& key, bool is_delete,
                              const pg::RowStore& given_up, Callback<void(int64, const std::string&)> found);

// The tables whose constraints a change to this one could violate through foreign keys.
std::set<Oid> referencing_tables(const Triggers& triggers);

}  // namespace loadguard
