#include "upgrade/old_catalog.hpp"

#include "pg/names.hpp"

namespace loadguard {
namespace {

Error update_needed() {
    return Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "pg_loadguard's library is newer than its catalog")
        .with_hint("Run ALTER EXTENSION pg_loadguard UPDATE.");
}

}  // namespace

bool is_catalog_old() {
    const Oid registry = pg::call(get_relname_relid, "registry", pg::extension_schema());
    return pg::call(get_attnum, registry, "artefact_version") == InvalidAttrNumber;
}

void require_current_catalog() {
    if (is_catalog_old()) throw update_needed();
}

bool waits_for_update() {
    static bool has_warned = false;
    if (!is_catalog_old()) return false;
    if (!std::exchange(has_warned, true)) pg::warn(update_needed());
    return true;
}

}  // namespace loadguard
