#include "scheduler/identity.hpp"

#include "load/as_owner.hpp"
#include "pg/names.hpp"

extern "C" {
#include "storage/lmgr.h"
}

namespace loadguard {

void without_trusting_owner(Oid table, Action load) {
    // Keeps the owner from changing.
    pg::call(LockRelationOid, table, AccessShareLock);
    const Oid role = GetUserId();
    const Oid owner = pg::relation_owner(table);
    const bool owner_gains_nothing = pg::call(has_privs_of_role, owner, role);
    if (owner_gains_nothing) return load();
    if (pg::call(superuser_arg, role)) return load_as(owner, load);
    if (pg::call(pg::owns_relation, role, table)) return load();
    throw Error(ERRCODE_INSUFFICIENT_PRIVILEGE, format("role \"{}\" registered {}, but no longer owns it",
                                                       pg::role_name(role), pg::qualified_name(table)))
        .with_hint(
            "Name it in loadguard.enqueue(...). Its owner can take it over by calling loadguard.register.");
}

}  // namespace loadguard
