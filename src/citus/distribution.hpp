// Whether and how Citus holds a table. The heap of such a table is empty, or stale: its rows are in shards.
#pragma once

#include "pg/error.hpp"
#include "table/identity.hpp"

namespace loadguard {

struct Distribution {
    enum class Kind : uint8 { None, Hash, Reference, Other };

    explicit operator bool() const { return kind != Kind::None; }

    Kind kind = Kind::None;
    // Of a hash-distributed table.
    std::string column;
    int64 colocation = 0;
};

// Whether Citus is installed in this database. Costs one cache lookup.
bool has_citus();
Distribution distribution_of(Oid table);

}  // namespace loadguard
