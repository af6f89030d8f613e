// Bringing a target's artefacts from the format of 0.1.0 to this library's.
//
// They arrive in the old format in two ways: by ALTER EXTENSION UPDATE, and by the restore of an old dump,
// where no script runs. So registry.artefact_version says which format a target has, and whatever is about to
// write to it calls upgrade_artefacts() first. Readers need nothing that the old format lacks.
#pragma once

#include "catalog/target.hpp"

extern "C" {
#include "nodes/parsenodes.h"
}

namespace loadguard {

inline bool has_old_artefacts(const Target& target) { return target.artefact_version < kArtefactVersion; }

// Does nothing, and runs no query, if they are up to date. Otherwise it returns true, and the target is read
// again. The caller needs no privilege.
bool upgrade_artefacts(Target& target);
// Likewise for a table that need not be registered.
void upgrade_artefacts_of(Oid relation);

// Before an ALTER TABLE changes the columns by whose names the old format is read. Other DDL must leave the
// artefacts alone, as a restore runs it while they are still being filled.
void upgrade_before_ddl(const Node* statement);

}  // namespace loadguard
