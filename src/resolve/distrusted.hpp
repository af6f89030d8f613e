// The hashes that a filter must leave to the exact comparison. It may hold more than were added.
#pragma once

#include "checksum/bytes.hpp"
#include "pg/paged_array.hpp"

namespace loadguard {

class Distrusted {
public:
    void add(Hash128 hash) {
        bits_.set(hash.high % kBits);
        any_ = true;
    }
    void add_all() { all_ = true; }
    bool has(Hash128 hash) const { return all_ || (any_ && bits_.test(hash.high % kBits)); }

private:
    static constexpr uint64 kBits = uint64{1} << 25;
    pg::PagedBits bits_;
    bool any_ = false, all_ = false;
};

}  // namespace loadguard
