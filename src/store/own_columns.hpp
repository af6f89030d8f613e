// A PSA's own columns, such as a surrogate key, get their default in each record. Where the source has
// payloads, nothing lists its columns, and such a column looks like one that did not change. So a column with
// a default counts as the PSA's own until some event has named it.
#pragma once

#include "model/job.hpp"

namespace loadguard {

class OwnColumns {
public:
    // The columns are those that the load's source supplies, or that its payloads could.
    OwnColumns(const Job& job, const Positions& supplied);

    void note(const Cells& cells);
    // Once all the events are noted.
    Positions positions() const;
    // For TargetState::named_columns.
    Strings named_ids() const;

private:
    const Job& job_;
    // It marks any column that it leaves out, if that could be large. So a mark names none, and a constant
    // default is no sign.
    bool is_wal2json_;
    Positions unnamed_;
};

}  // namespace loadguard
