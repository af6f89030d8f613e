// Knowing a source's rows again, and deleting exactly those that a load has read.
#pragma once

#include "catalog/target.hpp"
#include "source/row_versions.hpp"

namespace loadguard {

// Tells whether the rows that a snapshot sees are, in any order, those that another saw.
struct Digest {
    static constexpr int64 kModulus = (int64{1} << 61) - 1;

    void add(const Digest& other) { *this = {rows + other.rows, (sum + other.sum) % kModulus}; }
    std::string text() const { return format("{} {}", rows, sum); }

    int64 rows = 0, sum = 0;
};

// Both are of the rows that the snapshot of a pg::Moment sees, in the partitions and inheritance children
// that the source had then. A row that has been changed since, by anyone, is not consumed.
Digest digest_of_rows(Oid source, Snapshot snapshot);
// Given some versions, it consumes only those.
void consume_rows(const Target& target, Oid source, Snapshot snapshot, const RowVersions* only = nullptr);

// The condition, on the table as s, that leaves out the partitions and children that it has gained since.
std::string in_tables_since_sql(Oid table, Snapshot snapshot);

}  // namespace loadguard
