// Bringing a keyed target's artefacts in line with its options.
#pragma once

#include "catalog/artefacts.hpp"

namespace loadguard {

void set_up_keyed(Target& target, const Target& before);

// Gives a column of the staging table the constant default of the target's, or none.
void copy_staging_default(const Target& target, const TableDesc& desc, int position);

// With the view's columns, but for those that registering adds, and the key as its primary key.
void create_derived_table(const std::string& name, Oid view, const Target& options);

}  // namespace loadguard
