// The role as which the extension's own SQL reads and writes a target and its artefacts.
#pragma once

#include "table/adapter.hpp"

namespace loadguard {

// Whether as_owner_of() keeps the current role.
bool acts_for_owner_of(Oid table);

// Runs the action as the table's owner. Only one role can use a remote table in a transaction, so there a
// role that has the owner's privileges stays itself.
void as_owner_of(Oid table, Action action);
// Likewise, to read what the caller may read too. For a remote table every role stays itself, as the owner
// may be unable to log in.
void as_reader_of(Oid table, Action action);
// One of the two.
using Identity = void (*)(Oid, Action);

}  // namespace loadguard
