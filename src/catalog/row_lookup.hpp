// Reads one row of one of the extension's tables, with no query. Every load does so several times, and
// starting the executor would cost more than the read.
#pragma once

#include "pg/query.hpp"

namespace loadguard {

// An index on one column, which is a bigint or a regclass.
struct RowIndex {
    const char* table;
    const char* index;
};

Oid extension_relation(const char* name);
Error catalog_is_outdated();

// Returns whether there is such a row. Without a snapshot, it sees all that has been committed.
bool look_up_row(const RowIndex& rows, const pg::Param& key, Snapshot snapshot,
                 Callback<void(TupleDesc, pg::Row)> visit);
bool has_row(const RowIndex& rows, const pg::Param& key, Snapshot snapshot = nullptr);

}  // namespace loadguard
