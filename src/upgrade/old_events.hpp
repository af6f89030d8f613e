// Writing down in _lg_event what 0.1.0 worked out again each time that it read a rejected or held row.
#pragma once

#include "catalog/target.hpp"
#include "table/table_desc.hpp"
#include "upgrade/old_log.hpp"

namespace loadguard {

// Closed ones too: an undo can open them, and erase reads them.
void note_old_rejects(const Target& target, const TableDesc& desc, const OldLog& log);
void note_old_held_changes(const Target& target, const TableDesc& desc);

}  // namespace loadguard
