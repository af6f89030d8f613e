// Citus changes how it holds a table by putting a new table in its place, which would not be registered. It
// says so nowhere, but the names that it uses on the way give it away.
#pragma once

#include "pg/error.hpp"

namespace loadguard {

// Each throws if the table is a target or an artefact, and the statement is Citus replacing it.
void refuse_replacing_drop(Oid table);
void refuse_replacing_rename(Oid table);

}  // namespace loadguard
