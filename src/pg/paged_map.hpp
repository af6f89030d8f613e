// A map from hashes, which are never 0, to numbers. It spills to disk as a PagedArray does.
#pragma once

#include <memory>

#include "pg/paged_array.hpp"

namespace loadguard::pg {

class PagedMap {
public:
    int64 size() const { return size_; }
    bool empty() const { return size_ == 0; }
    std::optional<int64> find(int64 hash) const;
    void set(int64 hash, int64 value);

private:
    struct Entry {
        int64 hash, value;
    };

    // Of the hash's entry, or else of the free one that it would take.
    int64 slot_of(int64 hash) const;
    void grow();

    MemoryContext context_ = CurrentMemoryContext;
    ResourceOwner owner_ = CurrentResourceOwner;
    std::unique_ptr<PagedArray<Entry>> entries_;
    int64 size_ = 0, capacity_ = 0;
};

}  // namespace loadguard::pg
