// Running a load, or a part of one, as its table's owner.
#pragma once

#include "catalog/target.hpp"

namespace loadguard {

// For users' code that is to run as the role: the caller's search path, unless that would let a lesser role
// choose what runs.
std::string search_path_for(Oid role);

// In a restricted operation, where triggers cannot change role or defer work.
void load_as(Oid owner, Action load);

// Checks run as the owner, and only one role can use a remote table in a transaction. So a role that would
// otherwise work on such a table as itself runs the whole load as the owner.
void as_checks_require(const Target& target, Action load);

}  // namespace loadguard
