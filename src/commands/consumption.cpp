#include "commands/consumption.hpp"

#include "pg/lock_kind.hpp"
#include "pg/names.hpp"
#include "source/consumed_source.hpp"

extern "C" {
#include "catalog/pg_extension.h"
#include "storage/lmgr.h"
}

namespace loadguard {
namespace {

Oid checked_consumed_table(const Target& target, const Target& before, Oid source) {
    const Oid table = ConsumedSource(target, source).table();
    if (table == target.artefact(Artefact::Staging)) return table;
    if (find_target_of_artefact(table) || find_target(table)) {
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE,
                    format("cannot consume {}, which pg_loadguard maintains", pg::qualified_name(table)))
            .with_hint(table == source ? "Register with consume_source => false."
                                       : "Leave out consume_table.");
    }
    // Otherwise a more privileged role's load would delete what this role may not.
    if (table != source && target.consume_table != before.consume_table)
        require_privileges(table, ACL_DELETE);
    return table;
}

// The other targets that read or consume the source or the table, where one of the two consumes.
std::vector<Target> find_rivals(const Target& target, Oid source, Oid table) {
    // Or two registrations at once would not see each other.
    for (const Oid relation : {source, table}) {
        pg::call(LockDatabaseObject, ExtensionRelationId, relation, pg::kSourceLock,
                 target.consume_source ? ExclusiveLock : ShareLock);
    }
    return find_targets(
        "SELECT * FROM loadguard.registry WHERE target_id <> $1 AND ($2 OR consume_source)"
        " AND (source IN ($3, $4) OR consume_table = $4 OR (source IS NULL AND staging_table = $5))"
        " ORDER BY target_id",
        {target.id, target.consume_source, pg::qualified_name(source), pg::qualified_name(table),
         pg::Param::relation(table)});
}

void require_other_tables(const Target& target, const Target& rival, const std::string& landing) {
    if (tables_overlap(target.payload_table, rival.payload_table)) {
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE,
                    format("payload_table \"{}\" overlaps \"{}\" of {}, which also reads {}",
                           target.payload_table, rival.payload_table, rival.name, landing))
            .with_hint("An event can be consumed only once. Give each target tables of its own.");
    }
    if (target.payload_format == rival.payload_format && target.payload_column == rival.payload_column)
        return;
    throw Error(ERRCODE_INVALID_PARAMETER_VALUE,
                format("{} reads {} with another payload_column or payload_format", rival.name, landing))
        .with_hint("Each would reject the other's events. Give both the same, or each a landing of its own.");
}

// A rival's view may have been dropped or spoilt since it was registered.
bool consumes_through_filter(const Target& target) {
    bool has_filter = false;
    const auto look = [&] {
        const Oid view = pg::find_relation(target.source);
        pg::call(LockRelationOid, view, AccessShareLock);
        has_filter = FilteredTable(view, nullptr).filter != nullptr;
    };
    if (!target.consume_table.empty()) pg::attempt(look);
    return has_filter;
}

void require_sharing(const Target& target, const Target& rival, const std::string& landing) {
    if (!target.payload_table.empty() && !rival.payload_table.empty() && !target.payload_column.empty())
        return require_other_tables(target, rival, landing);
    if (target.source != rival.source && consumes_through_filter(target) && consumes_through_filter(rival)) {
        return pg::notice(format("{} also consumes {}", rival.name, landing),
                          "A row that both views show goes only to the load that comes first.");
    }
    throw Error(
        ERRCODE_INVALID_PARAMETER_VALUE,
        format("a consumed source serves one target, and {} is also the source of {}", landing, rival.name))
        .with_hint(
            "Register both with consume_source => false, or give each a source or a payload_table of its "
            "own.");
}

}  // namespace

void check_consumption(const Target& target, const Target& before, Oid source) {
    if (!target.consume_table.empty() && !target.consume_source) {
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE, "consume_table needs consume_source")
            .with_hint(format("To stop consuming, call loadguard.reset_option({}, 'consume_table').",
                              pg::quote_text(target.name)));
    }
    const Oid table = target.consume_source ? checked_consumed_table(target, before, source) : source;
    for (const Target& rival : find_rivals(target, source, table))
        require_sharing(target, rival, pg::qualified_name(table));
}

}  // namespace loadguard
