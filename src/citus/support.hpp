// What can be loaded on Citus. Without Citus, each of these costs one cache lookup.
#pragma once

#include "catalog/target.hpp"
#include "table/table_desc.hpp"

namespace loadguard {

// Throws, with the reason, for a table that Citus holds in a way that a load would misread.
void require_supported_on_citus(const Target& target, const TableDesc& desc);

// Throws unless the artefacts lie where the target does.
void require_placed(const Target& target);

// Whether each shard of the target can read its own rows of a source from the shard beside it.
bool lies_beside(const Target& target, Oid source);

// Only a snapshot of the node that has the rows can tell which of them a load has read.
void require_consumable_on_citus(const Target& target, Oid source);

}  // namespace loadguard
