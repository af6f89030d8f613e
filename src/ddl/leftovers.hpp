// Taking over the artefacts that a schema-only restore brings, without the registry that knew of them.
//
// The new artefacts are made as ever, under numbered names. Each is then compared with the relations that
// have its usual name, and gives way to one that is empty, has the same owner, and is defined alike.
#pragma once

#include "catalog/target.hpp"

namespace loadguard {

// The action makes the target's artefacts. Only a target that has none yet takes any over.
void taking_over_leftovers(Target& target, Action set_up);

}  // namespace loadguard
