#include "catalog/access.hpp"

#include "catalog/artefacts.hpp"
#include "pg/lock_kind.hpp"
#include "pg/names.hpp"

extern "C" {
#include "access/xact.h"
#include "catalog/pg_extension.h"
#include "commands/tablecmds.h"
#include "storage/lmgr.h"
}

namespace loadguard {
namespace {

bool has_row_security(Oid table) {
    return pg::Query("SELECT FROM pg_class WHERE oid = $1 AND relrowsecurity", {pg::Param::relation(table)})
        .has_rows();
}

Strings privileges_for(Artefact artefact, bool reads, bool writes, bool row_security) {
    Strings privileges;
    if (reads && !info(artefact).is_internal()) privileges.emplace_back("SELECT");
    if (writes && artefact == Artefact::Reject) privileges.emplace_back("UPDATE");
    if (writes && artefact == Artefact::Staging) {
        append(privileges, {"INSERT", "UPDATE", "DELETE"});
        // No policy applies to TRUNCATE.
        if (!row_security) privileges.emplace_back("TRUNCATE");
    }
    return privileges;
}

}  // namespace

void mirror_access(const Target& target, Artefact artefact) {
    mirror_owner(target, artefact);
    mirror_row_security(target, artefact);
    mirror_grants(target, artefact, {});
}

void mirror_owner(const Target& target, Artefact artefact) {
    const Oid owner = pg::relation_owner(target.relation);
    if (pg::relation_owner(target.artefact(artefact)) == owner) return;
    // Citus tells its workers only of a statement.
    if (is_remote(target.relation))
        return own_ddl(format("ALTER TABLE {} OWNER TO {}", target.artefact_name(artefact),
                              pg::quote_name(pg::role_name(owner))));
    // Without the checks of ALTER TABLE: whoever could give the target away may give these with it.
    pg::call(ATExecChangeOwner, target.artefact(artefact), owner, true, AccessExclusiveLock);
    pg::call(CommandCounterIncrement);
}

void mirror_row_security(const Target& target, Artefact artefact) {
    // The views run with their reader's rights, so the target's own policies apply.
    if (info(artefact).is_view) return;
    const bool wanted = has_row_security(target.relation);
    if (wanted == has_row_security(target.artefact(artefact))) return;
    as_owner_of(target.artefact(artefact), [&] {
        own_ddl(format("ALTER TABLE {} {} ROW LEVEL SECURITY", target.artefact_name(artefact),
                       wanted ? "ENABLE" : "DISABLE"));
    });
}

void lock_grants(const Target& target) {
    pg::call(LockDatabaseObject, ExtensionRelationId, target.relation, pg::kGrantLock, ExclusiveLock);
}

void mirror_grants(const Target& target, Artefact artefact, const std::vector<Oid>& roles) {
    const std::string name = target.artefact_name(artefact);
    const bool row_security = has_row_security(target.relation);
    Strings statements;
    const auto mirror = [&](pg::Row grant) {
        const Oid role = grant.as_oid(0);
        if (!roles.empty() && !contains(roles, role)) return;
        const std::string grantee = role == ACL_ID_PUBLIC ? "PUBLIC" : pg::quote_name(pg::role_name(role));
        const Strings privileges = privileges_for(artefact, grant.as_bool(1), grant.as_bool(2), row_security);
        statements.push_back(format("REVOKE ALL ON {} FROM {} CASCADE", name, grantee));
        if (!privileges.empty())
            statements.push_back(format("GRANT {} ON {} TO {}", join(privileges), name, grantee));
    };
    pg::catalog(
        "SELECT a.grantee, bool_or(c.oid = $1 AND a.privilege_type = 'SELECT'),"
        "       bool_or(c.oid = $1 AND a.privilege_type IN ('INSERT', 'UPDATE'))"
        " FROM pg_class c, aclexplode(c.relacl) a WHERE c.oid IN ($1, $2) AND a.grantee <> c.relowner GROUP "
        "BY 1",
        {pg::Param::relation(target.relation), pg::Param::relation(target.artefact(artefact))}, mirror);
    if (statements.empty()) return;
    const auto change = [&] { own_ddl(join(statements, "; ")); };
    if (is_remote(target.relation)) return as_owner_of(target.relation, change);
    // As the extension's owner, who needs no USAGE on the schema. The server records the table's owner as
    // grantor.
    pg::as_extension_owner(change);
}

}  // namespace loadguard
