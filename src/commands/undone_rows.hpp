// The rows of an undo: the versions that a load ended, less those that it inserted.
#pragma once

#include "commands/inserted_rows.hpp"
#include "load/engine.hpp"

namespace loadguard {

struct UndoneRows final : Preparation {
    std::unique_ptr<PreparedChange> prepare(const Job& job, Findings& findings) const override;
    // Reverses what the load did to the rejects and the tombstones.
    void conclude(const Job& job) const override;
    std::string encoded() const override;

    InsertedRows inserted;
    TimestampTz stamped_at = 0;
    Strings columns, untracked_columns;
    // The load itself, and the later ones that cancel out: each with an undo of it.
    std::vector<int64> harmless_loads;
    // Whether those are all the later loads.
    bool is_latest = true;
    bool is_of_undo = false;

private:
    void read_rows(const Job& job, PreparedChange& change) const;
    // Each harmless load, and the xmin of the rows that it wrote if that is still known.
    void read_harmless_writers(const Job& job, pg::RowStore& harmless) const;
    void find_touched(const Job& job, const PreparedChange& change, const pg::RowStore& harmless,
                      Findings& findings) const;
    void find_touched_keyless(const Job& job, const PreparedChange& change, const pg::RowStore& harmless,
                              Findings& findings) const;
};

inline void carry(pg::Wire& wire, UndoneRows& rows) {
    wire(rows.inserted, rows.stamped_at, rows.columns, rows.untracked_columns, rows.harmless_loads,
         rows.is_latest, rows.is_of_undo);
}

}  // namespace loadguard
