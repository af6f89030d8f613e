#include "ddl/dependent_views.hpp"

#include "pg/names.hpp"

extern "C" {
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/objectaddress.h"
#include "commands/view.h"
#include "parser/analyze.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
}

namespace loadguard {
namespace {

// Joins pg_depend d to v, the plain view whose query it is about, if it is about one.
constexpr const char* kDependentViewSql =
    "pg_depend d LEFT JOIN pg_rewrite r ON d.classid = r.tableoid AND d.objid = r.oid AND r.ev_type = '1'"
    " LEFT JOIN pg_class v ON v.oid = r.ev_class AND v.relkind = 'v'";

// The objects that depend on the view $1 or on its row type, and meet a condition.
std::vector<ObjectAddress> dependents_of(Oid view, const std::string& condition) {
    std::vector<ObjectAddress> objects;
    pg::Query(
        format(
            "SELECT DISTINCT d.classid, d.objid, d.objsubid FROM pg_type t, {}"
            " WHERE t.oid = $2::oid AND d.deptype = 'n' AND r.ev_class IS DISTINCT FROM $1 AND {} AND"
            " (d.refclassid = 'pg_class'::regclass AND d.refobjid = $1"
            " OR d.refclassid = 'pg_type'::regclass AND d.refobjid IN (t.oid, t.typarray)) ORDER BY 1, 2, 3",
            kDependentViewSql, condition),
        {pg::Param::relation(view), int64{pg::call(get_rel_type_id, view)}})
        .for_each([&](pg::Row row) {
            objects.push_back({row.as_oid(0), row.as_oid(1), DatumGetInt32(row.values[2])});
        });
    return objects;
}

// All but the queries of plain views.
std::vector<ObjectAddress> immovable_dependents(Oid view) { return dependents_of(view, "v.oid IS NULL"); }

std::string describe_dependency(const std::vector<ObjectAddress>& objects, const ObjectAddress& needed) {
    const auto describe = [](const ObjectAddress& object) {
        return pg::call(getObjectDescription, &object, false);
    };
    return join(strings_of(objects,
                           [&](const ObjectAddress& object) {
                               return format("{} depends on {}", describe(object), describe(needed));
                           }),
                "\n");
}

// So that a query's text is read back as it was written.
void with_fixed_syntax(Action action) {
    pg::with_settings({{"search_path", "pg_catalog, pg_temp"},
                       {"standard_conforming_strings", "on"},
                       {"transform_null_equals", "off"}},
                      [&] { pg::with_fixed_formats("UTC", action); });
}

std::string query_of(Oid view) {
    std::string query;
    with_fixed_syntax([&] {
        query = pg::Query("SELECT pg_get_viewdef($1)", {pg::Param::relation(view)}).text_value().value_or("");
    });
    return query;
}

std::optional<std::string> columns_used_by(Oid dependent, Oid view) {
    return pg::Query(format("SELECT array_agg(DISTINCT a.attname ORDER BY a.attname)::text FROM {}"
                            " JOIN pg_attribute a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid"
                            " WHERE v.oid = $1 AND d.refclassid = 'pg_class'::regclass AND d.refobjid = $2",
                            kDependentViewSql),
                     {pg::Param::relation(dependent), pg::Param::relation(view)})
        .text_value();
}

}  // namespace

void replace_view_query(Oid view, const std::string& query) {
    pg::call(LockRelationOid, view, AccessExclusiveLock);
    const auto replace = [&] {
        RawStmt* statement = linitial_node(RawStmt, pg_parse_query(query.c_str()));
        StoreViewQuery(view, parse_analyze_fixedparams(statement, query.c_str(), nullptr, 0, nullptr), true);
        CommandCounterIncrement();
    };
    // Reading a constant can run a domain's checks, which are the owner's choice of code.
    pg::as_role(pg::relation_owner(view), [&] { with_fixed_syntax([&] { pg::call(replace); }); });
}

void drop_view_column(Oid view, AttrNumber column, DropBehavior behavior) {
    const ObjectAddress address{RelationRelationId, view, column};
    pg::call(performDeletion, &address, behavior, 0);
}

void require_unused_column(Oid view, AttrNumber column) {
    const std::vector<ObjectAddress> users = dependents_of(view, format("d.refobjsubid = {}", column));
    if (users.empty()) return;
    throw Error(ERRCODE_FEATURE_NOT_SUPPORTED, "cannot alter type of a column used by a view or rule")
        .with_detail(describe_dependency(users, {RelationRelationId, view, column}))
        .with_hint("Drop what uses the column, and create it again afterwards.");
}

void require_movable_dependents(Oid view) {
    const std::vector<ObjectAddress> objects = immovable_dependents(view);
    if (objects.empty()) return;
    throw Error(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST,
                format("cannot drop or retype a column under view {}, as other objects depend on the view",
                       pg::qualified_name(view)))
        .with_detail(describe_dependency(objects, {RelationRelationId, view, 0}))
        .with_hint(
            "The view must be made again, which only plain views survive. Drop the others, or have them read "
            "it through a plain view.");
}

std::vector<Oid> views_reading(Oid view) {
    std::vector<Oid> ids;
    pg::Query(
        format("SELECT DISTINCT v.oid FROM {} WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = $1"
               " AND v.oid <> $1 ORDER BY 1",
               kDependentViewSql),
        {pg::Param::relation(view)})
        .for_each([&](pg::Row row) { ids.push_back(row.as_oid(0)); });
    return ids;
}

DependentViews::DependentViews(Oid view) {
    const std::vector<ObjectAddress> immovable = immovable_dependents(view);
    for (const Oid id : views_reading(view)) {
        const auto is_its_column = [&](const ObjectAddress& object) {
            return object.classId == RelationRelationId && object.objectId == id;
        };
        if (any_of(immovable, is_its_column)) continue;
        pg::call(LockRelationOid, id, AccessExclusiveLock);
        views_.push_back({id, query_of(id), columns_used_by(id, view)});
    }
}

void DependentViews::point_at(Oid successor) const {
    for (const Dependent& view : views_) {
        replace_view_query(view.id, view.query);
        if (columns_used_by(view.id, successor) == view.used_columns) continue;
        throw Error(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST,
                    format("view {} would read other columns of {} after this change",
                           pg::qualified_name(view.id), pg::qualified_name(successor)))
            .with_hint("Drop the view, and create it again afterwards.");
    }
}

}  // namespace loadguard
