#include "ddl/leftovers.hpp"

#include <set>

#include "catalog/artefacts.hpp"
#include "ddl/dependent_views.hpp"
#include "ddl/views.hpp"
#include "pg/names.hpp"
#include "source/matching.hpp"
#include "source/unpacked_source.hpp"

extern "C" {
#include "storage/lmgr.h"
}

namespace loadguard {
namespace {

// All that decides what relation $1 does with a row, a line for each fact, and without its own names. The
// order of the columns counts if $2, as for a table that COPY fills. The second column is true for an index
// that only makes reading faster, and if $3 for a column.
constexpr const char* kFactsSql =
    "SELECT ROW(relkind, relpersistence, relam, reloftype, relreplident, relrowsecurity, relforcerowsecurity,"
    "  CASE relkind WHEN 'v' THEN ROW(reloptions, pg_get_viewdef(oid)) END)::text, false"
    " FROM pg_class WHERE oid = $1"
    " UNION ALL SELECT ROW(CASE WHEN $2 THEN rank() OVER (ORDER BY attnum) END, attname, atttypid, atttypmod,"
    "  attcollation, attnotnull, attidentity, attgenerated, attacl, pg_get_expr(adbin, adrelid))::text, $3"
    " FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)"
    " WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped"
    " UNION ALL SELECT ROW(indisunique, indisreplident, indisvalid,"
    "  substr(pg_get_indexdef(indexrelid), strpos(pg_get_indexdef(indexrelid), ' USING ')))::text,"
    "  NOT indisunique FROM pg_index WHERE indrelid = $1"
    " UNION ALL SELECT pg_get_constraintdef(oid), false FROM pg_constraint WHERE conrelid = $1 AND contype "
    "<> 'n'"
    " UNION ALL SELECT 'trigger', false FROM pg_trigger WHERE tgrelid = $1 AND (NOT tgisinternal OR "
    "tgconstraint <> 0)"
    " UNION ALL SELECT 'rule', false FROM pg_rewrite WHERE ev_class = $1 AND ev_type <> '1'"
    " UNION ALL SELECT 'policy', false FROM pg_policy WHERE polrelid = $1"
    " UNION ALL SELECT 'inheritance', false FROM pg_inherits WHERE $1 IN (inhrelid, inhparent)";

// Whether the options name columns, such as a feed's delete flag, that the user must add to the staging
// table.
bool staging_lacks_columns(const Target& target) {
    const auto match = [&] {
        const TableDesc desc(target.relation, AccessShareLock);
        const TableDesc staging(target.artefact(Artefact::Staging), AccessShareLock);
        const Target reader = fitted_to_staging(target, desc, staging);
        match_source(reader, desc, unpacked_source(reader, desc, staging));
    };
    return pg::rehearse([&] { pg::with_scratch(match); }).has_value();
}

// A leftover may have more plain indexes: the user's, and those that create_views or purging need.
bool is_defined_alike(Oid leftover, const Target& target, Artefact artefact) {
    const bool is_staging = artefact == Artefact::Staging;
    const bool allows_more_columns = is_staging && staging_lacks_columns(target);
    const auto for_each_fact = [&](Oid relation, pg::RowCallback visit) {
        pg::catalog(kFactsSql,
                    {pg::Param::relation(relation), is_staging && !allows_more_columns, allows_more_columns},
                    visit);
    };
    std::set<std::string> wanted, found;
    bool has_more = false;
    for_each_fact(target.artefact(artefact), [&](pg::Row fact) { wanted.insert(fact.as_text(0)); });
    for_each_fact(leftover, [&](pg::Row fact) {
        if (wanted.count(fact.as_text(0)) > 0) {
            found.insert(fact.as_text(0));
        } else if (!fact.as_bool(1)) {
            has_more = true;
        }
    });
    return !has_more && found == wanted;
}

bool is_empty_table(Oid table) {
    bool is_empty = false;
    pg::Query any(format("SELECT FROM {} LIMIT 1", pg::qualified_name(table)));
    as_owner_of(table, [&] { is_empty = !any.has_rows(); });
    return is_empty;
}

std::vector<Oid> candidates_for(const Target& target, const ArtefactInfo& artefact) {
    std::vector<Oid> candidates;
    for (const Oid relation : namesakes_of(target, artefact.artefact)) {
        if (pg::relation_kind(relation) == (artefact.is_view ? RELKIND_VIEW : RELKIND_RELATION) &&
            pg::relation_owner(relation) == pg::relation_owner(target.relation) && !find_target(relation) &&
            !find_target_of_artefact(relation))
            candidates.push_back(relation);
    }
    return candidates;
}

// Puts a leftover in the place of the artefact just made, if one will do.
bool take_over(Target& target, const ArtefactInfo& artefact) {
    for (const Oid leftover : candidates_for(target, artefact)) {
        // Keeps out writers, and DDL.
        pg::call(LockRelationOid, leftover, ShareRowExclusiveLock);
        if (!is_defined_alike(leftover, target, artefact.artefact) ||
            !(artefact.is_view || is_empty_table(leftover)))
            continue;
        drop_artefact(target, artefact.artefact);
        adopt_artefact(target, artefact.artefact, leftover);
        return true;
    }
    return false;
}

// The views of create_views are made only to be compared.
bool take_over_optional_view(Target& target, const ArtefactInfo& view) {
    const bool is_optional = view.artefact == Artefact::Versions || view.artefact == Artefact::Changes;
    if (!is_optional || candidates_for(target, view).empty()) return false;
    define_views(target, {view.artefact});
    if (take_over(target, view)) return true;
    drop_artefact(target, view.artefact);
    return false;
}

// A check or a delete source on a leftover would never find a row again.
void warn_of_views_on_leftovers(const Target& target) {
    std::vector<Oid> leftovers;
    for (const ArtefactInfo& artefact : kArtefacts) {
        if (target.artefact(artefact.artefact) != InvalidOid)
            append(leftovers, candidates_for(target, artefact));
    }
    for (const Oid leftover : leftovers) {
        Strings readers;
        for (const Oid view : views_reading(leftover)) {
            if (!contains(leftovers, view)) readers.push_back(pg::qualified_name(view));
        }
        if (readers.empty()) continue;
        pg::warn(Error(ERRCODE_WARNING, format("loads of {} will not fill {}, which is read by {}",
                                               target.name, pg::qualified_name(leftover), join(readers)))
                     .with_hint("If it was one of this table's artefacts, point those views at the new one, "
                                "which loadguard.targets names."));
    }
}

void announce_tables(const Target& target) {
    const TableDesc desc(target.relation, AccessShareLock);
    for (const ArtefactInfo& artefact : kArtefacts) {
        if (!artefact.is_view && target.artefact(artefact.artefact) != InvalidOid)
            announce_artefact_table(target, desc, artefact.artefact);
    }
}

}  // namespace

void taking_over_leftovers(Target& target, Action set_up) {
    const bool is_new = all_of(target.artefacts, [](Oid artefact) { return artefact == InvalidOid; });
    const auto has_candidates = [&](const ArtefactInfo& artefact) {
        return !candidates_for(target, artefact).empty();
    };
    if (!is_new || !any_of(kArtefacts, has_candidates)) return set_up();

    without_announcing(set_up);
    Strings taken;
    // The tables come first, so the views that are compared read those that stay.
    for (const ArtefactInfo& artefact : kArtefacts) {
        if (target.artefact(artefact.artefact) != InvalidOid ? take_over(target, artefact)
                                                             : take_over_optional_view(target, artefact))
            taken.push_back(target.artefact_name(artefact.artefact));
    }
    if (!taken.empty()) {
        adapter().place_artefacts(target);
        pg::notice(format("{} takes over {}", target.name, join(taken)));
    }
    pg::with_scratch([&] { announce_tables(target); });
    warn_of_views_on_leftovers(target);
}

}  // namespace loadguard
