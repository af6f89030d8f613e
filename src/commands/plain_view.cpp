#include "commands/plain_view.hpp"

#include "pg/names.hpp"
#include "pg/query.hpp"
#include "pg/view_query.hpp"

extern "C" {
#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "storage/lmgr.h"
}

namespace loadguard {
namespace {

bool may_depend_on_role(Oid function, void* extension_schema) {
    if (get_func_namespace(function) == *static_cast<Oid*>(extension_schema))
        return strcmp(get_func_name(function), "current_load") != 0;
    return function >= FirstNormalObjectId || func_volatile(function) != PROVOLATILE_IMMUTABLE;
}

bool has_readers_rights(Oid view) {
    return pg::Query(
               "SELECT FROM pg_class, pg_options_to_table(reloptions) WHERE oid = $1"
               " AND CASE option_name WHEN 'security_invoker' THEN option_value::boolean END",
               {pg::Param::relation(view)})
        .has_rows();
}

}  // namespace

bool shows_all_readers_the_same(Oid view) {
    pg::call(check_stack_depth);
    pg::call(LockRelationOid, view, AccessShareLock);
    Oid schema = pg::extension_schema();
    bool is_same = !has_readers_rights(view);
    pg::walk_view(view, [&](const Node* node) {
        if (IsA(node, RangeTblEntry)) {
            const Oid read = reinterpret_cast<const RangeTblEntry*>(node)->relid;
            if (read != view && pg::relation_kind(read) == RELKIND_VIEW)
                is_same = is_same && shows_all_readers_the_same(read);
        } else if (IsA(node, SQLValueFunction) || IsA(node, CoerceToDomain) ||
                   pg::call(check_functions_in_node, const_cast<Node*>(node), may_depend_on_role, &schema)) {
            is_same = false;
        }
    });
    return is_same;
}

}  // namespace loadguard
