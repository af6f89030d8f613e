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
    bool all_deletes_flagged = false;
    bool has_rejects = false;
};

inline void carry(pg::Wire& wire, HeldRows& rows) {
    wire(rows.load_id, rows.instant, rows.columns, rows.all_deletes_flagged, rows.has_rejects);
}

}  // namespace loadguard
