// A PSA's own columns, such as a surrogate key, get their default in each record. Where the source has
// payloads, nothing lists its columns, and such a column looks like one that did not change. So a column with
// a default counts as the PSA's own until some event has named it.
#pragma once

#include "model/job.hpp"

namespace loadguard {

class OwnColumns {
public:
    // Of the given ones, which events can leave out. A keyed table has none.
    OwnColumns(const Job& job, const Positions& columns);

    void note(const Cells& cells);
    const Positions& positions() const { return positions_; }

private:
    // It marks any column that it leaves out, if that could be large.
    bool is_wal2json_;
    Positions positions_;
};

}  // namespace loadguard
