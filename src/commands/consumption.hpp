// Checking, as a target is registered, that no load will take rows that another is waiting for.
#pragma once

#include "catalog/target.hpp"

namespace loadguard {

// The source is the target's own, and locked.
void check_consumption(const Target& target, const Target& before, Oid source);

}  // namespace loadguard
