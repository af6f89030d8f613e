// Finding, among a source's rows, those that a held load read.
//
// They are known by checksum, as tuple ids survive neither VACUUM FULL nor a dump. A checksum that was read n
// times stands for the n oldest rows that have it.
#pragma once

#include "source/consumed_source.hpp"

namespace loadguard {

// What is left over on either side, without the shared records: those come and go by others' loads.
struct Unmatched {
    bool any() const { return gone + arrived > 0; }

    int64 gone = 0, arrived = 0;
};

class RowMatcher {
public:
    // The rows read are as read_source_rows() gives them.
    explicit RowMatcher(pg::RowStore& rows_read);

    void offer(const ConsumedRow& row);
    // Calls back for each of the rows offered that was read. Call once.
    Unmatched match(Callback<void(Oid table, ItemPointerData version)> visit);

private:
    void add(const ConsumedRow& row, bool is_offered);

    pg::RowSorter sorter_;
    pg::Row entry_;
};

}  // namespace loadguard
