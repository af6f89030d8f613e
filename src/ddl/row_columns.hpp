// Adding the columns that loads maintain.
#pragma once

#include "catalog/target.hpp"

namespace loadguard {

// Adds those that the table lacks, without rewriting it. Throws if it has one of another type.
void add_row_columns(const Target& target);

}  // namespace loadguard
