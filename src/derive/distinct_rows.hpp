// Telling rows apart by their bytes, which needs no operator and misses nothing that a view could show.
#pragma once

#include "checksum/bytes.hpp"
#include "pg/rows.hpp"

namespace loadguard::derive {

class RowHasher {
public:
    RowHasher(TupleDesc description, uint64 seed) : description_(description), seed_(seed) {}

    Hash128 of(pg::Row row);

private:
    TupleDesc description_;
    uint64 seed_;
    Bytes bytes_;
};

class DistinctRows {
public:
    explicit DistinctRows(TupleDesc description);

    void add(pg::Row row, int64 count = 1);
    // One of each row whose counts do not cancel out. They come roughly in order, so that looking them up
    // goes through an index or a table once, and not back and forth.
    void drain(Callback<void(pg::Row, int64 count)> visit);
    void drain_into(pg::RowStore& rows);

private:
    TupleDesc description_;
    int ordered_by_;
    RowHasher hasher_;
    pg::RowSorter sorter_;
    pg::Row row_;
    ResourceOwner owner_ = CurrentResourceOwner;
};

}  // namespace loadguard::derive
