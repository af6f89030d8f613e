// A growing run of bytes, and its XXH3 hash.
#pragma once

#include "pg/server.hpp"

namespace loadguard {

struct Hash128 {
    uint64 high;
    uint64 low;
};

Hash128 hash_bytes128(std::string_view bytes, uint64 seed);

// Spreads hashes evenly over 0 to size - 1, by their high bits.
inline size_t slot_for(uint64 hash, size_t size) {
    return static_cast<size_t>((hash >> 32) * std::min<uint64>(size, PG_UINT32_MAX) >> 32);
}

// For comparisons that store nothing: nobody can prepare a collision for a seed they cannot know.
uint64 random_seed();

// Its memory belongs to the context that is current when it is made. Use inside a gate.
class Bytes {
public:
    Bytes() : context_(CurrentMemoryContext) {}

    void clear() { size_ = 0; }
    void truncate(size_t size) { size_ = size; }
    size_t size() const { return size_; }
    std::string_view view() const { return {data_, size_}; }

    // Adds room at the end, and returns it.
    char* extend(size_t count) {
        if (size_ + count > capacity_) grow(size_ + count);
        size_ += count;
        return data_ + size_ - count;
    }

    void add(std::string_view bytes) {
        if (!bytes.empty()) memcpy(extend(bytes.size()), bytes.data(), bytes.size());
    }

    template <typename Integer>
    void add_little_endian(Integer value) {
        char* place = extend(sizeof(value));
        memcpy(place, &value, sizeof(value));
#ifdef WORDS_BIGENDIAN
        std::reverse(place, place + sizeof(value));
#endif
    }

private:
    void grow(size_t needed);

    MemoryContext context_;
    char* data_ = nullptr;
    size_t size_ = 0;
    size_t capacity_ = 0;
};

}  // namespace loadguard
