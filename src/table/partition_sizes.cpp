#include "table/partition_sizes.hpp"

extern "C" {
#include "access/table.h"
#include "storage/bufmgr.h"
}

namespace loadguard {

PartitionSizes& PartitionSizes::of(pg::PartitionTree& tree) {
    return tree.learnt([] { return PartitionSizes(); });
}

std::optional<int64> PartitionSizes::total(size_t partitions) {
    for (const Oid partition : std::exchange(used_, {})) {
        const BlockNumber blocks = pg::call([&] {
            Relation relation = table_open(partition, AccessShareLock);
            const BlockNumber size = RelationGetNumberOfBlocks(relation);
            table_close(relation, NoLock);
            return size;
        });
        total_ += int64{blocks} - std::exchange(blocks_[partition], blocks);
    }
    return blocks_.size() == partitions ? std::optional(total_) : std::nullopt;
}

}  // namespace loadguard
