// Keeping artefacts exactly as accessible as their target.
#pragma once

#include "catalog/target.hpp"

namespace loadguard {

// Copies the target's owner, row-level security switch and table-level grants to one artefact.
void mirror_access(const Target& target, Artefact artefact);

void mirror_owner(const Target& target, Artefact artefact);
void mirror_row_security(const Target& target, Artefact artefact);

// Until the transaction ends, makes others wait who change grants on the target or an artefact.
void lock_grants(const Target& target);

// For some roles only, so that what the owner granted others on the artefact itself stays.
// ACL_ID_PUBLIC stands for PUBLIC, and an empty list for every role.
void mirror_grants(const Target& target, Artefact artefact, const std::vector<Oid>& roles);

}  // namespace loadguard
