// Finding the new values that clash with each other under an exclusion constraint.
#pragma once

#include "table/constraints.hpp"

namespace loadguard {

// The claims have the fields number, and v0, v1 and so on. Calls back with each that has a rival, and one
// rival.
void find_exclusion_rivals(const Uniqueness& constraint, const pg::RowStore& claims,
                           Callback<void(int64, int64)> found);

}  // namespace loadguard
