#include "commands/consumption.hpp"

#include "pg/lock_kind.hpp"
#include "pg/names.hpp"
#include "source/matching.hpp"

extern "C" {
#include "catalog/pg_extension.h"
#include "storage/lmgr.h"
}

namespace loadguard {

void check_consumption(const Target& target, Oid source) {
    if (target.consume_source) require_consumable(source);
    if (target.consume_source) adapter().require_consumable(target, source);
    const std::optional<Target> owner = find_target_of_artefact(source);
    const bool is_own_staging = source == target.artefact(Artefact::Staging);
    if (target.consume_source && !is_own_staging && (owner || find_target(source))) {
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE,
                    format("cannot consume {}, which pg_loadguard maintains", pg::qualified_name(source)))
            .with_hint("Register with consume_source => false.");
    }
    // Or two registrations at once would not see each other.
    pg::call(LockDatabaseObject, ExtensionRelationId, source, pg::kSourceLock,
             target.consume_source ? ExclusiveLock : ShareLock);
    const std::vector<Target> rivals = find_targets(
        "SELECT * FROM loadguard.registry WHERE target_id <> $1 AND ($2 OR consume_source)"
        " AND (source = $3 OR (source IS NULL AND staging_table = $4))",
        {target.id, target.consume_source, pg::qualified_name(source), pg::Param::relation(source)});
    if (rivals.empty()) return;
    throw Error(ERRCODE_INVALID_PARAMETER_VALUE,
                format("a consumed source serves one target, and {} is also the source of {}",
                       pg::qualified_name(source), rivals.front().name))
        .with_hint("Register both with consume_source => false, or give each a source of its own.");
}

}  // namespace loadguard
