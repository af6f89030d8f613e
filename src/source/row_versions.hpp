// A set of row versions, of any size, in a table and its partitions.
#pragma once

#include "pg/paged_array.hpp"

extern "C" {
#include "storage/itemptr.h"
}

namespace loadguard {

// Valid until the enclosing with_scratch() ends.
class RowVersions {
public:
    using Add = Callback<void(Oid table, ItemPointerData version)>;

    // The producer passes each to its argument, in any order.
    explicit RowVersions(Callback<void(Add)> producer);

    bool contains(Oid table, ItemPointerData version) const;

private:
    struct Entry {
        Oid table;
        int64 version;
    };

    pg::PagedArray<Entry> sorted_;
};

}  // namespace loadguard
