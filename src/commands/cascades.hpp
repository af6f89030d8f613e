// Keeping an erasure from altering rows of registered tables through foreign keys, behind their histories.
#pragma once

#include "commands/match.hpp"

namespace loadguard {

// Throws if a matching row is referenced by a key whose action could reach a registered table.
void require_no_registered_cascade(const TableDesc& desc, const Match& match);

}  // namespace loadguard
