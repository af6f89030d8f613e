#include "model/catalog_access.hpp"

#include "catalog/held.hpp"
#include "catalog/load_log.hpp"
#include "catalog/target.hpp"
#include "pg/names.hpp"

namespace loadguard {

CatalogAccess& CatalogAccess::this_server() {
    static CatalogAccess catalog;
    return catalog;
}

void CatalogAccess::add_closures(int64 load_id, const pg::RowStore& rejects) {
    loadguard::add_closures(load_id, rejects);
}

void CatalogAccess::read_closures(int64 load_id, pg::RowStore& rejects) {
    loadguard::read_closures(load_id, rejects);
}

void CatalogAccess::write_source_rows(int64 load_id, pg::RowStore& rows) {
    loadguard::write_source_rows(load_id, rows);
}

bool CatalogAccess::read_source_rows(int64 load_id, pg::RowStore& rows) {
    return loadguard::read_source_rows(load_id, rows);
}

std::vector<AddedColumn> CatalogAccess::added_columns(int64 target_id) {
    return loadguard::added_columns(target_id);
}

Trace CatalogAccess::trace_of(int64 load_id, Oid target) {
    Trace trace;
    pg::catalog(
        "SELECT CASE WHEN storage = $2 THEN writer END,"
        " rows_inserted + CASE kind WHEN 'psa' THEN rows_updated + rows_deleted ELSE 0 END,"
        " coalesce(inserted_blocks::text[], '{}')"
        " FROM loadguard.loads JOIN loadguard.registry USING (target_id) WHERE load_id = $1",
        {load_id, storage_of(target)}, [&](pg::Row row) {
            trace = {row.optional_int64(0), row.optional_int64(1),
                     pg::datum_text_array(row.values[2], "blocks")};
        });
    return trace;
}

std::optional<std::string> CatalogAccess::registered_name(Oid table) {
    const std::optional<Target> target = find_target(table);
    return target ? std::optional(target->name) : std::nullopt;
}

}  // namespace loadguard
