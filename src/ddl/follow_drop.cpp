#include "ddl/follow_drop.hpp"

#include "catalog/lost_rows.hpp"
#include "catalog/option_log.hpp"
#include "catalog/target.hpp"
#include "catalog/watch.hpp"
#include "ddl/follow_columns.hpp"
#include "pg/names.hpp"

namespace loadguard {
namespace {

struct Dropped {
    Oid relation;
    std::string identity;
    std::string column;  // empty for the whole relation
};

bool exists(Oid relation) { return pg::relation_kind(relation) != '\0'; }

void forget_artefact(Target& target, const Dropped& dropped) {
    for (const ArtefactInfo& artefact : kArtefacts) {
        if (target.artefact(artefact.artefact) != dropped.relation) continue;
        store_default(target, artefact.registry_column);
        // A source is known by name, so a table made in its place will serve.
        if (artefact.artefact == Artefact::Staging && target.source.empty())
            store(target, "source", dropped.identity);
        if (artefact.artefact == Artefact::Staging || artefact.is_view || !exists(target.relation)) continue;
        pg::warn(Error(ERRCODE_WARNING,
                       format("loads of {} will fail without its {} table", target.name, artefact.suffix))
                     .with_hint(format("Make a new one with {}.", target.register_call(""))));
    }
}

void forget_column(Target& target, const std::string& column) {
    const OptionChanges changes(target);
    follow_dropped_column(target, column);
    changes.log();
}

void unregister_dropped(Target& target) {
    Strings kept;
    for (const ArtefactInfo& table : kArtefacts) {
        const Artefact artefact = table.artefact;
        if (target.artefact(artefact) == InvalidOid) continue;
        const auto drop = [&] {
            as_owner_of(target.artefact(artefact), [&] { drop_artefact(target, artefact); });
        };
        // One that something else depends on stays too.
        if (artefact == Artefact::History || artefact == Artefact::Reject || pg::attempt(drop))
            kept.push_back(target.artefact_name(artefact));
    }
    forget_target(target);
    if (target.is_derived()) remove_idle_watches();
    pg::notice(
        format("{} is no longer registered{}", target.name, kept.empty() ? "" : "; kept " + join(kept)));
}

}  // namespace

void follow_drops() {
    std::vector<Dropped> all;
    pg::Query(
        "SELECT objid, object_identity, CASE WHEN objsubid > 0 THEN address_names[3] END FROM "
        "pg_event_trigger_dropped_objects()"
        " WHERE classid = 'pg_class'::regclass AND object_type IN ('table', 'view', 'table column') AND NOT "
        "is_temporary")
        .for_each([&](pg::Row row) {
            all.push_back({row.as_oid(0), row.as_text(1), row.as_text(2)});
        });

    for (const Dropped& dropped : all) {
        std::optional<Target> owner =
            dropped.column.empty() ? find_target_of_artefact(dropped.relation) : std::nullopt;
        if (owner) forget_artefact(*owner, dropped);
    }
    for (const Dropped& dropped : all) {
        std::optional<Target> target = find_target(dropped.relation);
        if (!target) continue;
        exists(dropped.relation) ? forget_column(*target, dropped.column) : unregister_dropped(*target);
    }
    std::vector<Oid> relations;
    for (const Dropped& dropped : all) {
        if (dropped.column.empty()) relations.push_back(dropped.relation);
    }
    note_departed_tables(relations);
}

}  // namespace loadguard
