// Rows that can be read in any order. They spill to disk as a PagedArray does.
#pragma once

#include "pg/paged_array.hpp"
#include "pg/rows.hpp"

namespace loadguard::pg {

class RowArray {
public:
    explicit RowArray(TupleDesc description) : description_(description) {}

    // Returns its index.
    int64 add(Row row);
    int64 size() const { return starts_.size(); }
    // A copy, in the current memory context.
    Row at(int64 index);
    void free() {
        bytes_.free();
        starts_.free();
    }

private:
    void copy(int64 offset, char* bytes, size_t length, bool to_write);

    TupleDesc description_;
    PageCache bytes_{memory_for(MemoryUse::Store)};
    PagedArray<int64> starts_;
    int64 end_ = 0;
};

}  // namespace loadguard::pg
