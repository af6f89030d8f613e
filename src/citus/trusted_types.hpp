// Keeping a caller's code from running as the target's owner, who reads the routed rows on the shards.
#pragma once

#include "table/table_desc.hpp"

namespace loadguard {

// Reading a value runs the checks of its domains, and converting it runs its type's casts. Throws for a
// column with a type anywhere in it that belongs to neither the owner nor a superuser.
void require_types_trusted_by(Oid owner, const TableDesc& source);

}  // namespace loadguard
