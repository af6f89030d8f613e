// What the target and its artefacts hold about one key, in no order.
#pragma once

#include "catalog/target.hpp"
#include "model/catalog_access.hpp"
#include "pg/wire.hpp"
#include "table/identity.hpp"

namespace loadguard {

struct RowEvents {
    static constexpr Reader kReader = Reader::Timeline;

    // instant, operation, load_id, reason, detail, place and changes.
    static pg::Fields fields();
    void read(const Target& target, CatalogAccess& catalog, Snapshot snapshot, pg::RowStore& rows) const;

    // A JSON object.
    std::string key;
};

inline void carry(pg::Wire& wire, RowEvents& events) { wire(events.key); }

}  // namespace loadguard
