#include "upgrade/old_catalog.hpp"

#include "catalog/row_lookup.hpp"

namespace loadguard {

bool is_catalog_old() {
    return pg::call(get_attnum, extension_relation("registry"), "artefact_version") == InvalidAttrNumber;
}

void require_current_catalog() {
    if (is_catalog_old()) throw catalog_is_outdated();
}

bool waits_for_update() {
    static bool has_warned = false;
    if (!is_catalog_old()) return false;
    if (!std::exchange(has_warned, true)) pg::warn(catalog_is_outdated());
    return true;
}

}  // namespace loadguard
