#include "ddl/views.hpp"

#include "catalog/artefacts.hpp"
#include "ddl/dependent_views.hpp"
#include "pg/names.hpp"
#include "store/version_queries.hpp"

namespace loadguard {
namespace {

std::string view_query(const Target& target, Artefact view) {
    const TableDesc desc(target.relation, AccessShareLock);
    if (view == Artefact::Versions) return versions_query(target, desc);
    if (view == Artefact::Changes) return changes_query(target, desc);
    const PsaDesc psa(target, desc);
    const std::string latest = latest_records_sql(psa, "t.*");
    return view == Artefact::Latest ? latest
                                    : format("SELECT * FROM ({}) t WHERE {}", latest, is_live_sql(psa));
}

const char* view_comment(Artefact view) {
    if (view == Artefact::Versions) return "Every version of each row, with when it was valid.";
    if (view == Artefact::Changes) return "Every insert, update and delete, with when it happened.";
    return view == Artefact::Latest ? "The latest record of each key."
                                    : "The latest record of each key that is not deleted.";
}

void create_view(const Target& target, Artefact view, const std::string& name, bool replace) {
    std::string query;
    pg::with_scratch([&] { query = view_query(target, view); });
    // With its reader's rights, a view shows no more than the table would.
    adapter().creating_views([&] {
        own_ddl(format("CREATE {}VIEW {} WITH (security_invoker) AS {}", replace ? "OR REPLACE " : "", name,
                       query));
    });
}

void add_view(Target& target, Artefact view, const std::string& name) {
    create_view(target, view, name, false);
    own_ddl(format("COMMENT ON VIEW {} IS {}", name, pg::quote_text(view_comment(view))));
    adopt_artefact(target, view, pg::find_relation(name));
}

bool is_set_aside(const Target& target, Artefact view) {
    return !pg::Query(
                "SELECT FROM pg_rewrite r JOIN pg_depend d ON d.classid = r.tableoid AND d.objid = r.oid"
                " WHERE r.ev_class = $1 AND d.refclassid = 'pg_class'::regclass AND d.refobjid = $2 LIMIT 1",
                {pg::Param::relation(target.artefact(view)), pg::Param::relation(target.relation)})
                .has_rows();
}

// A query with the view's columns that reads nothing.
std::string empty_query(Oid view) {
    Strings nulls;
    pg::with_scratch([&] {
        nulls = strings_of(TableDesc(view, AccessExclusiveLock).columns, [](const Column& column) {
            return format("NULL::{}{} AS {}", pg::type_sql(column.type, column.typmod),
                          pg::collate_sql(column.collation), pg::quote_name(column.name));
        });
    });
    return format("SELECT {} WHERE false", join(nulls));
}

void set_aside(Target& target, Artefact view, DropBehavior behavior) {
    if (is_set_aside(target, view)) return;
    const std::string query = empty_query(target.artefact(view));
    if (!is_remote(target.relation)) return replace_view_query(target.artefact(view), query);
    // A user's view takes a copy of this one to the other servers, which only a DROP reaches. So there it
    // blocks.
    const std::string name = target.artefact_name(view);
    drop_artefact(target, view, behavior == DROP_CASCADE);
    adapter().creating_views([&] { own_ddl(format("CREATE VIEW {} AS {}", name, query)); });
    adopt_artefact(target, view, pg::find_relation(name));
}

// Sets the views aside, and passes on the number that each has for the column, if it has the column.
void release_column(Target& target, const std::string& column, DropBehavior behavior,
                    Callback<void(Oid, AttrNumber)> release) {
    // The statement will skip or refuse any other.
    if (pg::call(get_attnum, target.relation, column.c_str()) <= 0) return;
    for (const Artefact view : existing_views(target)) {
        set_aside(target, view, behavior);
        const Oid relation = target.artefact(view);
        const AttrNumber number = pg::call(get_attnum, relation, artefact_column_name(view, column).c_str());
        if (number != InvalidAttrNumber) release(relation, number);
        if (behavior != DROP_CASCADE) require_movable_dependents(relation);
    }
}

Strings columns_generated_from(Oid table, const std::string& column) {
    Strings names;
    pg::Query query(
        "SELECT a.attname::text FROM pg_depend d JOIN pg_attrdef e ON d.classid = e.tableoid AND d.objid = "
        "e.oid"
        " JOIN pg_attribute a ON a.attrelid = e.adrelid AND a.attnum = e.adnum"
        " WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = $1 AND d.refobjsubid = $2 AND e.adnum "
        "<> $2",
        {pg::Param::relation(table), int64{pg::call(get_attnum, table, column.c_str())}});
    query.for_each([&](pg::Row row) { names.push_back(row.as_text(0)); });
    return names;
}

struct ViewGrant {
    // With its column, if it is for one.
    std::string privilege;
    std::string grantee;
    bool is_grantable;
};

// Those to other roles than the owner.
std::vector<ViewGrant> grants_on(Oid view) {
    std::vector<ViewGrant> grants;
    pg::Query query(
        "SELECT concat(a.privilege_type, ' (' || quote_ident(acl.attname) || ')'),"
        " CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END, a.is_grantable"
        " FROM (SELECT NULL::name, relacl FROM pg_class WHERE oid = $1 UNION ALL"
        " SELECT attname, attacl FROM pg_attribute WHERE attrelid = $1 AND NOT attisdropped)"
        " acl (attname, items), aclexplode(acl.items) a WHERE a.grantee <> $2::oid",
        {pg::Param::relation(view), int64{pg::relation_owner(view)}});
    query.for_each([&](pg::Row row) { grants.push_back({row.as_text(0), row.as_text(1), row.as_bool(2)}); });
    return grants;
}

// They need not be the table's, as the owner can grant and revoke on the view itself.
void copy_grants(Oid from, Oid to) {
    const std::string name = pg::qualified_name(to);
    for (const ViewGrant& grant : grants_on(to))
        own_ddl(format("REVOKE {} ON {} FROM {}", grant.privilege, name, grant.grantee));
    for (const ViewGrant& grant : grants_on(from)) {
        own_ddl(format("GRANT {} ON {} TO {}{}", grant.privilege, name, grant.grantee,
                       grant.is_grantable ? " WITH GRANT OPTION" : ""));
    }
}

// No column of a view can be dropped or retyped, so a new view takes the name, the grants and the users'
// views. Anything else that still depends on the old one was let pass by DROP COLUMN ... CASCADE.
void rebuild_view(Target& target, Artefact view) {
    const Oid old = target.artefact(view);
    const std::string name = target.artefact_name(view);
    const DependentViews dependents(old);
    adapter().creating_views([&] {
        own_ddl(format("ALTER VIEW {} RENAME TO _lg_old_view_{}", name, old));
        add_view(target, view, name);
        copy_grants(old, target.artefact(view));
        dependents.point_at(target.artefact(view));
        own_ddl(format("DROP VIEW {} CASCADE", pg::qualified_name(old)));
    });
}

}  // namespace

std::vector<Artefact> existing_views(const Target& target) {
    std::vector<Artefact> views;
    for (const ArtefactInfo& artefact : kArtefacts) {
        if (artefact.is_view && target.artefact(artefact.artefact) != InvalidOid)
            views.push_back(artefact.artefact);
    }
    return views;
}

void define_views(Target& target, const std::vector<Artefact>& views) {
    for (const Artefact view : views) {
        if (target.artefact(view) == InvalidOid) {
            add_view(target, view, qualified_artefact_name(target, view));
        } else {
            create_view(target, view, target.artefact_name(view), true);
        }
    }
}

void release_dropped_column(Target& target, const std::string& column, DropBehavior behavior) {
    const auto drop = [&](Oid view, AttrNumber number) { drop_view_column(view, number, behavior); };
    for (const std::string& name : joined({column}, columns_generated_from(target.relation, column)))
        release_column(target, name, behavior, drop);
}

void release_retyped_column(Target& target, const std::string& column) {
    release_column(target, column, DROP_RESTRICT,
                   [](Oid view, AttrNumber number) { require_unused_column(view, number); });
}

bool has_views_set_aside(const Target& target) {
    return any_of(existing_views(target), [&](Artefact view) { return is_set_aside(target, view); });
}

void restore_views(Target& target) {
    for (const Artefact view : existing_views(target))
        is_set_aside(target, view) ? rebuild_view(target, view) : define_views(target, {view});
}

void drop_views(Target& target) {
    for (const Artefact view : existing_views(target)) drop_artefact(target, view);
}

}  // namespace loadguard
