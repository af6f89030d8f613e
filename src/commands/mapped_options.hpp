// Making column_map agree with the target and with its other options.
#pragma once

#include "catalog/target.hpp"
#include "table/table_desc.hpp"

namespace loadguard {

// An option may name a mapped column as the source does. These give it the name that it is mapped to, so that
// everything else knows it by one name. One of the target's own columns is always meant as such.
Target with_mapped_options(Target target, const Strings& own_columns);
void store_mapped_options(Target& target, const TableDesc& desc);

// Throws if a name is mapped to what no load would fill, or a column that loads need is left without a
// source.
void check_column_map(const Target& target, const Target& before, const TableDesc& desc);

}  // namespace loadguard
