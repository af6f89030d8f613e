// What an undo by 0.1.0 did not record, and the undo of that undo needs.
#pragma once

#include "catalog/target.hpp"
#include "table/table_desc.hpp"
#include "upgrade/old_log.hpp"

namespace loadguard {

// Needs the tombstones. Marks the open rejects that an undo opened again. In doubt a reject is not marked,
// and so stays open.
void note_reopened_rejects(const Target& target, const TableDesc& desc, const OldLog& log);
// Logs the bookmark and watermark that each undo left.
void note_progress_of_undos(const Target& target);

}  // namespace loadguard
