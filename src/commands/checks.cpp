// loadguard.add_check() and loadguard.remove_check().
#include "catalog/checks.hpp"

#include "catalog/option_log.hpp"
#include "ddl/check_index.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "table/table_desc.hpp"

extern "C" {
#include "storage/lmgr.h"
}

namespace loadguard {
namespace {

void require_check_view(const Target& target, Oid view) {
    const std::string name = pg::qualified_name(view);
    if (pg::relation_kind(view) != RELKIND_VIEW) {
        throw Error(ERRCODE_WRONG_OBJECT_TYPE, format("{} is not a view", name))
            .with_hint("A check is a plain view that returns the rows that are wrong.");
    }
    if (pg::call(get_rel_persistence, view) == RELPERSISTENCE_TEMP) {
        throw Error(ERRCODE_WRONG_OBJECT_TYPE, format("{} is temporary", name))
            .with_hint("Other sessions load the table too. Create the view in a schema of the database.");
    }
    require_privileges(view, ACL_SELECT);
    const Oid owner = pg::relation_owner(target.relation);
    if (pg::call(pg_class_aclcheck, view, owner, ACL_SELECT) == ACLCHECK_OK) return;
    pg::warn(Error(ERRCODE_WARNING,
                   format("loads of {} will fail, as its owner may not read {}", target.name, name))
                 .with_hint(format("Checks run as the owner. Run GRANT SELECT ON {} TO {}.", name,
                                   pg::quote_name(pg::role_name(owner)))));
}

Check check_in(const pg::Arguments& arguments, const Target& target) {
    const std::string name = pg::datum_text(arguments.required("name"));
    if (name.empty() || name.size() >= NAMEDATALEN) {
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE,
                    format("invalid name for a check: \"{}\"", shorten(name)))
            .with_hint(format("Give a name of 1 to {} bytes.", NAMEDATALEN - 1));
    }
    const std::string severity = pg::datum_text(arguments.required("severity"));
    if (severity != "error" && severity != "warning") {
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE, format("invalid value for severity: \"{}\"", severity))
            .with_hint("Use 'error' or 'warning'.");
    }
    pg::call(LockRelationOid, arguments.required_relation("check_view"), AccessShareLock);
    // Again, as it may have been dropped during that wait.
    const Oid view = arguments.required_relation("check_view");
    require_check_view(target, view);
    return {name, pg::qualified_name(view), pg::role_name(pg::relation_owner(view)), severity};
}

Target target_of_check(const pg::Arguments& arguments) {
    const Oid relation = arguments.required_relation("target");
    lock_as_owner(relation, "change a check");
    return require_target(relation);
}

OptionText logged_form(const Target& target, const std::string& name) {
    for (const Check& check : read_checks(target)) {
        if (check.name == name) return format("{} ({})", check.view, check.severity);
    }
    return std::nullopt;
}

void change_check(Target& target, const std::string& name, Action change) {
    const OptionText before = logged_form(target, name);
    change();
    log_option_change(target, "check " + name, before, logged_form(target, name));
    index_for_checks(target.relation, read_checks(target));
}

}  // namespace

SQL_FUNCTION(loadguard_add_check) {
    const pg::Arguments arguments(fcinfo);
    Target target = target_of_check(arguments);
    const Check check = check_in(arguments, target);
    change_check(target, check.name, [&] { store_check(target, check); });
    PG_RETURN_VOID();
}

SQL_FUNCTION(loadguard_remove_check) {
    const pg::Arguments arguments(fcinfo);
    Target target = target_of_check(arguments);
    const Check check = require_check(target, pg::datum_text(arguments.required("name")));
    change_check(target, check.name, [&] { forget_check(target, check.name); });
    PG_RETURN_VOID();
}

}  // namespace loadguard
