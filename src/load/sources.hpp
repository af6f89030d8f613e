// The relations that a load reads: finding them, dealing with their new columns, and consuming one.
#pragma once

#include "load/request.hpp"

namespace loadguard {

struct Sources {
    // Locks them, and throws if one is missing or cannot be read.
    Sources(const Request& request, const Target& target);

    Oid source = InvalidOid, delete_source = InvalidOid;
    bool is_registered_source = false;
    bool is_consumed = false;
};

// Acts on on_new_column. Returns the columns that it added to the target.
Strings handle_new_columns(const Target& target, const Sources& sources);

// Tells whether the rows that the snapshot sees are, in any order, those that another saw.
std::string digest_of(Oid source, Snapshot snapshot);

// Deletes exactly the rows that the snapshot sees.
void consume(const Target& target, Oid source, Snapshot snapshot);

}  // namespace loadguard
