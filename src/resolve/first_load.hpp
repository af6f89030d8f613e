// A shortcut for filling an empty table: insert the source as it comes, and let the table's own constraints
// object. If anything does, the load starts again and takes the usual way, which finds every bad row.
#pragma once

#include "store/proposal.hpp"

namespace loadguard {

class FirstLoad {
public:
    // Whether nothing could tell this from the usual way, or from an attempt that was rolled back.
    static bool suits(const Job& job, TableReader& table, const Feed& feed);

    FirstLoad(const Job& job, const Key& key, Proposal& proposal);

    // Both throw at the first bad row, and the driver starts again.
    void take_batch();
    void flush();

private:
    const Job& job_;
    const Key& key_;
    Proposal& proposal_;
    pg::RowStore rows_;
    size_t bytes_ = 0;
};

}  // namespace loadguard
