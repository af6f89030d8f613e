// Filling a keyed target's new tombstone table from its history, where 0.1.0 looked for the same facts.
#pragma once

#include "catalog/target.hpp"
#include "table/table_desc.hpp"
#include "upgrade/old_log.hpp"

namespace loadguard {

void remember_old_deletes(const Target& target, const TableDesc& desc, const OldLog& log);

}  // namespace loadguard
