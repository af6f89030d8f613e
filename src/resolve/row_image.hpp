// A fast hash of some columns' bytes, laid out as a heap tuple lays them out.
// Equal images prove rows the same. Different images prove nothing: 8.5 and 8.50 differ here.
#pragma once

#include "checksum/bytes.hpp"
#include "table/table_desc.hpp"

namespace loadguard {

class RowImage {
public:
    RowImage(const TableDesc& desc, Positions columns, uint64 seed = random_seed());

    Oid table() const { return table_; }
    uint64 seed() const { return seed_; }
    const Positions& columns() const { return columns_; }

    // Whether tuples of this description start with the image's columns, given where each of those is in it,
    // so that of_tuple() can take their bytes as they lie.
    bool fits(TupleDesc description, const std::vector<int>& attribute_of_column) const;

    // Both need a gate. of_tuple() gives nothing for a tuple that is older than one of the columns.
    Hash128 of_row(pg::Row row);
    std::optional<Hash128> of_tuple(const HeapTupleData& tuple);

private:
    struct Layout {
        int16 length;
        bool by_value;
        bool packable;
        uint8 alignment;
    };

    void align(const Layout& layout);
    void add_referenced(const Layout& layout, Datum value);
    // The bitmap has a bit for each column that is not NULL, as a tuple's has. Without one, none is.
    Hash128 hash_with(const uint8* present);

    Oid table_;
    Positions columns_;
    std::vector<Layout> layouts_;
    size_t bitmap_bytes_;
    uint64 seed_;
    Bytes bytes_;
};

}  // namespace loadguard
