// The rows of an approve: those that an aborted load or a dry run held.
#pragma once

#include "load/engine.hpp"
#include "pg/wire.hpp"

namespace loadguard {

struct HeldRows final : Preparation {
    std::unique_ptr<PreparedChange> prepare(const Job& job, Findings& findings) const override;
    // The held load's rejects become this load's, and those that it would have closed are closed.
    void conclude(const Job& job) const override;
    std::string encoded() const override;

    int64 load_id = 0;
    TimestampTz instant = 0;
    Strings columns;
    // Whether it is a PSA's delta that is not consumed, whose bad records may have been rejected before.
    bool may_be_rerun = false;
    bool has_rejects = false;
};

inline void carry(pg::Wire& wire, HeldRows& rows) {
    wire(rows.load_id, rows.instant, rows.columns, rows.may_be_rerun, rows.has_rejects);
}

}  // namespace loadguard
