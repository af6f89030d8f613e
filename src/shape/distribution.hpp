// Whether and how Citus holds a table. The heap of such a table is empty, or stale: its rows are in shards.
#pragma once

#include "pg/error.hpp"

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

// Whether as_owner_of() keeps the current role.
bool acts_for_owner_of(Oid table);
// Runs the extension's own SQL on a target or its artefacts, as the table's owner. Citus lets only one role
// use a shard in a transaction, so there a role that has the owner's privileges stays itself.
void as_owner_of(Oid table, Action action);

// Likewise, to read what the caller may read too. On Citus every role stays itself, as the owner may be
// unable to log in.
void as_reader_of(Oid table, Action action);

// One of the two.
using Identity = void (*)(Oid, Action);

}  // namespace loadguard
