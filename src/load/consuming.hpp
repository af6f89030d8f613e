// Deleting from a source the rows that a load has read: at once, or when its held change is approved.
#pragma once

#include "load/engine.hpp"
#include "source/consumed_source.hpp"

namespace loadguard {

class Consumption {
public:
    // Before the load's moment. Throws if the source cannot be consumed.
    Consumption(const Target& target, Oid source);

    // Before the load writes: its triggers could change a setting that a view's filter depends on.
    void find_rows(const Job& job);
    void consume(const Job& job, Engine& engine) const;
    // Instead of those: keeps what approve needs to know the rows again, and returns their digest.
    std::string hold(const Job& job, Engine& engine) const;

private:
    ConsumedSource source_;
    // Nothing if the load reads the whole table.
    std::optional<RowVersions> rows_;
};

// Reads the source again. The rows are as source_row_fields() has them.
void checksum_rows_read(const Job& job, pg::RowStore& rows);

// Keeps which rows the held load read, if load_every will ask. For a source of which this server's catalog
// has no record otherwise.
void hold_polled_rows(const Job& job);

// For an approve. Returns a warning if the source no longer has what the held load read.
std::optional<Error> consume_held_rows(const Job& job, Engine& engine, int64 held_load, bool was_full,
                                       const std::string& digest);

}  // namespace loadguard
