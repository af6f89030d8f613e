// The rows that one load changed, or would change, in no order.
#pragma once

#include "citus/tasks.hpp"
#include "steer/inserted_rows.hpp"

namespace loadguard {

struct DiffRows {
    static constexpr Task kTask = Task::Diff;

    // For a summary: name and changed, where a name may come twice. Otherwise operation, key, place and
    // changes.
    pg::Fields fields() const;
    void read(const Target& target, Site& site, Snapshot snapshot, pg::RowStore& rows) const;

    InsertedRows inserted;
    TimestampTz stamped_at = 0;
    // Those that the table had then.
    Strings columns;
    // Of a change that is held: the columns that it would write.
    std::optional<Strings> held_columns;
    bool is_summary = false;
};

inline void carry(pg::Wire& wire, DiffRows& rows) {
    wire(rows.inserted, rows.stamped_at, rows.columns, rows.held_columns, rows.is_summary);
}

}  // namespace loadguard
