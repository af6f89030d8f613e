// The hashes of all the rows of a target, or of a source that is a plain table. Making them is most of a
// large load's comparison, so parallel workers help.
#pragma once

#include "resolve/row_image.hpp"
#include "table/table_reader.hpp"

namespace loadguard {

// 80 bits of a row's hash, and its address.
struct HashedRow {
    static constexpr uint64 kAddressMask = (uint64{1} << 48) - 1;

    static HashedRow of(Hash128 hash, RowAddress address) {
        return {hash.high, (hash.low & ~kAddressMask) | address};
    }
    RowAddress address() const { return rest & kAddressMask; }
    Hash128 hash() const { return {high, rest & ~kAddressMask}; }
    bool has(Hash128 hash) const { return high == hash.high && (rest ^ hash.low) <= kAddressMask; }

    uint64 high;
    uint64 rest;
};

struct HashedTable {
    TableReader& reader;
    // For a source: which of its columns each of the target's is.
    Positions column_of{};
    // For a source: one of those, of text. A row that is blank in it gets a hash that matches nothing.
    std::optional<int> never_blank{};
};

// Calls back with runs of rows, in the order of their addresses. The callback may not start a subtransaction.
void hash_rows(const HashedTable& table, const RowImage& image,
               Callback<void(const HashedRow*, size_t)> visit);

}  // namespace loadguard
