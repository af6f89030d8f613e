#include "change/site.hpp"

#include "log/held.hpp"
#include "log/load_log.hpp"
#include "pg/names.hpp"
#include "registry/target.hpp"

namespace loadguard {

Site& Site::this_server() {
    static Site site;
    return site;
}

void Site::add_closures(int64 load_id, const pg::RowStore& rejects) {
    loadguard::add_closures(load_id, rejects);
}

void Site::read_closures(int64 load_id, pg::RowStore& rejects) { loadguard::read_closures(load_id, rejects); }

std::optional<TimestampTz> Site::stamp_of_load(int64 load_id) { return loadguard::stamp_of_load(load_id); }

Trace Site::trace_of(int64 load_id, Oid target) {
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

std::optional<std::string> Site::registered_name(Oid table) {
    const std::optional<Target> target = find_target(table);
    return target ? std::optional(target->name) : std::nullopt;
}

}  // namespace loadguard
