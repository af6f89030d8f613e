// Says which partitions may have a key, where the bounds cannot: a Bloom filter for each partition.
//
// The filters lie side by side, so that one word answers for 64 of them.
#pragma once

#include <array>

#include "checksum/encoder.hpp"
#include "table/table_desc.hpp"

namespace loadguard {

class KeyLocator {
public:
    // The key must be one that equals_by_value().
    KeyLocator(const TableDesc& desc, const Key& key, int partitions, int64 expected_rows);

    // Rows have the table's columns.
    void add(pg::Row row, int partition);
    void look_up(pg::Row row);
    // Of the key last looked up.
    bool may_be_in(int partition) const { return (found_[partition / 64] >> (partition % 64) & 1) != 0; }

private:
    static constexpr int kProbes = 4;

    // For each probe, a bit of each partition.
    std::array<uint64*, kProbes> lines_of(pg::Row row);

    Positions columns_;
    RowEncoder encoder_;
    MemoryContext row_context_ = pg::new_context();
    std::vector<uint64> found_;
    size_t line_count_;
    uint64* lines_;
};

}  // namespace loadguard
