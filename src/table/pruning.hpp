// Telling the planner which partitions a few rows belong to. From a join it cannot know, and so would lock
// and plan them all.
#pragma once

#include "pg/query.hpp"
#include "table/table_desc.hpp"

namespace loadguard {

// A condition on the table's columns, each with the prefix in front, that holds where they have the partition
// key of one of the rows. It may be just "true". `field_of` says where the rows have a column of the key,
// which is never NULL. The values are added to the parameters.
std::string pruning_sql(const TableDesc& desc, const Key& key, const std::string& prefix, pg::RowStore& rows,
                        Callback<int(int)> field_of, std::vector<pg::Param>& parameters);

}  // namespace loadguard
