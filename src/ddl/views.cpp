#include "ddl/views.hpp"

#include <map>

#include "catalog/artefacts.hpp"
#include "pg/names.hpp"
#include "store/version_queries.hpp"

extern "C" {
#include "storage/lmgr.h"
}

namespace loadguard {
namespace {

// By target. An entry that a failed statement leaves behind is harmless: its views exist, and are defined
// again.
std::map<Oid, std::vector<Artefact>> views_set_aside;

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
        const bool exists = target.artefact(view) != InvalidOid;
        const std::string name = exists ? target.artefact_name(view) : qualified_artefact_name(target, view);
        std::string query;
        pg::with_scratch([&] { query = view_query(target, view); });
        // With its reader's rights, a view shows no more than the table would.
        const auto define = [&] {
            own_ddl(format("CREATE {}VIEW {} WITH (security_invoker) AS {}", exists ? "OR REPLACE " : "",
                           name, query));
        };
        adapter().creating_views(define);
        if (exists) continue;
        own_ddl(format("COMMENT ON VIEW {} IS {}", name, pg::quote_text(view_comment(view))));
        adopt_artefact(target, view, pg::find_relation(name));
    }
}

void lock_views(const Target& target) {
    for (const Artefact view : existing_views(target))
        pg::call(LockRelationOid, target.artefact(view), AccessExclusiveLock);
}

void set_views_aside(Target& target, bool cascade) {
    const std::vector<Artefact> views = existing_views(target);
    if (views.empty()) return;
    views_set_aside[target.relation] = views;
    for (const Artefact view : views) drop_artefact(target, view, cascade);
}

bool has_views_set_aside(const Target& target) { return views_set_aside.count(target.relation) != 0; }

void restore_views(Target& target) {
    const auto aside = views_set_aside.extract(target.relation);
    define_views(target, aside ? aside.mapped() : existing_views(target));
}

}  // namespace loadguard
