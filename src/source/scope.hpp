// The part of a table that a partial extract speaks for: the values of scope_columns in its accepted rows.
#pragma once

#include "checksum/encoder.hpp"
#include "model/job.hpp"

namespace loadguard {

class Scope {
public:
    explicit Scope(const Job& job);
    // Of the rows that the producer passes to its argument, and shared.
    Scope(const Job& job, Callback<void(pg::RowCallback)> producer);

    const Positions& columns() const { return columns_; }

    // The row starts with the target's columns.
    void note(pg::Row row);
    void for_each(pg::RowCallback visit) { values_.for_each(visit); }

    // On a shard: lets the other shards know these values, and adds theirs.
    void share(const Job& job);

    // A condition that a row, aliased as t, is in scope. The query needs values() under the name "scopes".
    std::string condition(std::optional<Artefact> artefact = std::nullopt) const;
    const pg::RowStore& values() const { return values_; }

private:
    const TableDesc& desc_;
    Positions columns_;
    RowEncoder encoder_;
    uint64 seed_;
    // The values noted lately, so that few are stored twice. SQL does not mind those that are.
    std::vector<Hash128> recent_;
    pg::RowStore values_;
    pg::Row row_;
    bool has_null_ = false;
};

}  // namespace loadguard
