#include "load/as_owner.hpp"

#include "pg/names.hpp"

extern "C" {
#include "catalog/namespace.h"
}

namespace loadguard {

std::string search_path_for(Oid role) {
    return pg::call(has_privs_of_role, GetUserId(), role) ? namespace_search_path
                                                          : R"("$user", public, pg_temp)";
}

void load_as(Oid owner, Action load) {
    // A deferred trigger would fire at commit, as the caller, so the server lets none be queued in here.
    pg::utility("SET CONSTRAINTS ALL IMMEDIATE");
    const std::string search_path = search_path_for(owner);
    pg::as_role(owner, [&] { pg::with_settings({{"search_path", search_path.c_str()}}, load); });
}

void as_checks_require(const Target& target, Action load) {
    if (!target.has_checks || !acts_for_owner_of(target.relation)) return load();
    const Oid owner = pg::relation_owner(target.relation);
    owner == GetUserId() ? load() : load_as(owner, load);
}

}  // namespace loadguard
