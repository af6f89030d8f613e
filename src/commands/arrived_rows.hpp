// Rows that are kept as they arrived, read as the target's values so that an erasure can match them.
#pragma once

#include "catalog/target.hpp"
#include "table/table_desc.hpp"

namespace loadguard {

// Both fill a store that has the given columns of the target, then the row's tuple id. A value is what a load
// would make of it; or, if it does not fit the column, what it says; or else NULL. A row with a payload comes
// again with the values in that.

void read_staged_rows(const Target& target, const TableDesc& desc, const Positions& columns,
                      pg::RowStore& rows);
// From source_row. Where that has no such value, the reject's own column stands in.
void read_rejected_rows(const Target& target, const TableDesc& desc, const Positions& columns,
                        pg::RowStore& rows);

}  // namespace loadguard
