// The sizes of a table's partitions as this backend last saw them. Asking costs a system call for each, and
// more once their files cannot all stay open.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "pg/partition_tree.hpp"

namespace loadguard {

class PartitionSizes {
public:
    // They are forgotten with the tree, and so whenever a partition is truncated or rewritten, or VACUUM or
    // ANALYZE records another size for it.
    static PartitionSizes& of(pg::PartitionTree& tree);

    // The partition may be about to be written.
    void note_use(Oid partition) { used_.insert(partition); }
    // Measures those used since the last call. Nothing unless that many partitions have been measured.
    std::optional<int64> total(size_t partitions);

private:
    std::unordered_map<Oid, BlockNumber> blocks_;
    std::unordered_set<Oid> used_;
    int64 total_ = 0;
};

}  // namespace loadguard
