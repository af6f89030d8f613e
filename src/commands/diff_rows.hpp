// The rows that one load changed, or would change, in no order.
#pragma once

#include "commands/inserted_rows.hpp"
#include "table/identity.hpp"

namespace loadguard {

struct DiffRows {
    static constexpr Reader kReader = Reader::Diff;

    // For a summary: name and changed, where a name may come twice. Otherwise operation, key, place and
    // changes.
    static pg::Fields fields_of(bool is_summary);
    pg::Fields fields() const { return fields_of(is_summary); }
    void read(const Target& target, CatalogAccess& catalog, Snapshot snapshot, pg::RowStore& rows) const;

    InsertedRows inserted;
    TimestampTz stamped_at = 0;
    // Those that the table had then.
    Strings columns;
    // Of a change that is held: the columns that it would write.
    std::optional<Strings> held_columns;
    bool is_summary = false;
    // Whether held rows may lack columns, which approve then leaves as they are.
    bool may_be_partial = false;
};

inline void carry(pg::Wire& wire, DiffRows& rows) {
    wire(rows.inserted, rows.stamped_at, rows.columns, rows.held_columns, rows.is_summary,
         rows.may_be_partial);
}

}  // namespace loadguard
