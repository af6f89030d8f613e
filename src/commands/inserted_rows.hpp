// Finding the rows that a past load inserted, without an index on row_load_id.
#pragma once

#include "catalog/target.hpp"
#include "model/catalog_access.hpp"
#include "pg/wire.hpp"
#include "table/table_desc.hpp"

namespace loadguard {

struct InsertedRows {
    // Adds those versions to a store, as the target's columns, wherever they are by now. For a PSA that is
    // all the load's records.
    void find(const Target& target, const TableDesc& desc, CatalogAccess& catalog, Snapshot snapshot,
              pg::RowStore& rows) const;

    int64 load_id = 0;
    // The first of those that the log still has.
    std::optional<int64> first_later_load;
    // False for a load that is only being tried out: the log has neither its count nor its blocks.
    bool is_logged = true;
};

inline void carry(pg::Wire& wire, InsertedRows& rows) {
    wire(rows.load_id, rows.first_later_load, rows.is_logged);
}

}  // namespace loadguard
