// Removing the rows that match from a target and its artefacts.
#pragma once

#include <array>

#include "catalog/target.hpp"
#include "pg/wire.hpp"

namespace loadguard {

struct Erased {
    void add(const Erased& other);

    int64 from_target = 0;
    std::array<int64, std::size(kArtefacts)> from_artefacts{};
    // If asked for: the keys of which every version has gone, packed.
    Strings whole_keys;
};

inline void carry(pg::Wire& wire, Erased& erased) {
    wire(erased.from_target, erased.whole_keys);
    for (int64& rows : erased.from_artefacts) wire(rows);
}

// What a shard is to erase.
struct ErasureOrder {
    std::string match;
    bool lists_keys = false;
};

inline void carry(pg::Wire& wire, ErasureOrder& order) { wire(order.match, order.lists_keys); }

// The match is a JSON object.
Erased erase_rows(const Target& target, const std::string& match, bool lists_keys);
// For a staging table that stays on Citus's coordinator, once the shards have erased the rest.
void erase_staged_rows(const Target& target, const std::string& match, Erased& erased);

}  // namespace loadguard
