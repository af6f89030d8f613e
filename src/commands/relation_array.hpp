// Arguments and results of type regclass[].
#pragma once

#include "pg/error.hpp"

namespace loadguard {

// For an argument called targets. Throws for a NULL, or a relation that does not exist.
std::vector<Oid> relations_in(Datum array);
Datum relation_array(const std::vector<Oid>& relations);

}  // namespace loadguard
