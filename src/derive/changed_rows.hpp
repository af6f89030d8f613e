// The rows of a registered table that its loads have changed since some position, found without scanning it.
#pragma once

#include "catalog/target.hpp"
#include "derive/positions.hpp"

namespace loadguard::derive {

struct Loads {
    int64 changes() const { return written + deleted; }

    Strings ids;
    TimestampTz first_instant = DT_NOEND;
    // Where they inserted rows. Only a hint.
    Strings blocks;
    int64 written = 0, updated = 0, deleted = 0;
};

// Those between two positions, leaving out so many of the first. Nothing if the log no longer has them all.
std::optional<Loads> loads_between(const Position& from, const Position& to, Snapshot snapshot,
                                   int64 left_out = 0);

struct ChangedRows {
    explicit ChangedRows(const pg::Fields& fields) : all(fields), old(fields) {}

    pg::RowStore all;
    // Those of them that were there before the loads.
    pg::RowStore old;
};

// Adds those columns of the versions that the loads ended and of those that they left, but for any that are
// alike in them. Returns false if some of the versions are gone.
bool find_changed_rows(const Target& target, const Loads& loads, const std::vector<AttrNumber>& columns,
                       Snapshot snapshot, ChangedRows& rows);

pg::Fields fields_of_columns(Oid table, const std::vector<AttrNumber>& columns);

}  // namespace loadguard::derive
