// The size of a table on disk.
#pragma once

#include "pg/error.hpp"

namespace loadguard {

int64 count_blocks(Oid table);

// Whether a table has no pages, which is cheaper to ask than to run a statement that finds nothing.
bool has_no_pages(Oid table);

}  // namespace loadguard
