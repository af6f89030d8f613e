// An array of any length, initially all zeros, that keeps a bounded number of its pages in memory.
#pragma once

#include <deque>

#include "pg/scope.hpp"

extern "C" {
#include "storage/buffile.h"
#include "utils/resowner.h"
}

namespace loadguard::pg {

class PageCache {
public:
    explicit PageCache(size_t memory);

    // The page's bytes, valid until the next call.
    char* page(size_t number, bool to_write) {
        if (number >= pages_.size() || pages_[number].bytes == nullptr) fetch(number);
        pages_[number].is_dirty |= to_write;
        return pages_[number].bytes;
    }
    // Gives back its memory and its file now, and not when the enclosing with_scratch() ends.
    void free();

private:
    struct Page {
        char* bytes = nullptr;
        int64 file_block = -1;
        bool is_dirty = false;
    };

    void fetch(size_t number);
    char* evict_oldest();

    std::vector<Page> pages_;
    std::deque<size_t> resident_;
    size_t resident_limit_;
    MemoryContext context_;
    ResourceOwner owner_;
    BufFile* file_ = nullptr;
    int64 file_blocks_ = 0;
};

template <typename T>
class PagedArray {
public:
    explicit PagedArray(size_t memory = memory_for(MemoryUse::Store)) : cache_(memory) {}

    T get(int64 index) const { return *address(index, false); }
    void set(int64 index, const T& value) { *address(index, true) = value; }

    // Use as a stack or a list. size() counts only what was pushed.
    void push(const T& value) { set(size_++, value); }
    T pop() { return get(--size_); }
    int64 size() const { return size_; }
    bool empty() const { return size_ == 0; }
    void free() { cache_.free(); }

private:
    static constexpr size_t kPerPage = BLCKSZ / sizeof(T);

    T* address(size_t index, bool to_write) const {
        return reinterpret_cast<T*>(cache_.page(index / kPerPage, to_write)) + index % kPerPage;
    }

    mutable PageCache cache_;
    int64 size_ = 0;
};

class PagedBits {
public:
    bool test(uint64 bit) const { return (word(bit / 64) >> (bit % 64) & 1) != 0; }
    void set(uint64 bit) {
        words_.set(static_cast<int64>(bit / 64), word(bit / 64) | uint64{1} << (bit % 64));
    }
    uint64 word(uint64 index) const { return words_.get(static_cast<int64>(index)); }

private:
    PagedArray<uint64> words_;
};

}  // namespace loadguard::pg
