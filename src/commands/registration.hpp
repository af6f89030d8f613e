// Entering a table in the registry, and taking it out.
#pragma once

#include "catalog/target.hpp"

namespace loadguard {

// Removes what the extension's own tables hold of the target, but for its log.
void forget_target(const Target& target);

}  // namespace loadguard
