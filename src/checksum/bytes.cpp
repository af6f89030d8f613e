#include "checksum/bytes.hpp"

#include "pg/error.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace loadguard {

Hash128 hash_bytes128(std::string_view bytes, uint64 seed) {
    const XXH128_hash_t hash = XXH3_128bits_withSeed(bytes.data(), bytes.size(), seed);
    return {hash.high64, hash.low64};
}

uint64 random_seed() {
    uint64 seed = 0;
    if (!pg_strong_random(&seed, sizeof(seed)))
        throw Error(ERRCODE_INTERNAL_ERROR, "could not generate a random seed");
    return seed;
}

void Bytes::grow(size_t needed) {
    const size_t capacity = std::max<size_t>(needed + needed / 2, 512);
    data_ = static_cast<char*>(data_ == nullptr ? MemoryContextAllocHuge(context_, capacity)
                                                : repalloc_huge(data_, capacity));
    capacity_ = capacity;
}

}  // namespace loadguard
