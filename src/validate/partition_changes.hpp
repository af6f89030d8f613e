// A load's upserts by partition, so that a constraint on one partition need not read those of all the others.
#pragma once

#include <unordered_map>

#include "pg/row_array.hpp"
#include "store/change_set.hpp"

namespace loadguard {

class PartitionChanges {
public:
    PartitionChanges(ChangeSet& changes, TableReader& table);

    // In the order of their numbers. What the callback allocates is freed after each.
    void for_each(Oid partition, Callback<void(const Change&)> visit);
    void free() { rows_.free(); }

private:
    // Of indexes into rows_.
    struct Chain {
        int64 first, last;
    };

    ChangeSet& changes_;
    pg::RowArray rows_;
    pg::PagedArray<int64> next_;
    std::unordered_map<Oid, Chain> chains_;
    MemoryContext row_context_ = pg::new_context();
};

}  // namespace loadguard
