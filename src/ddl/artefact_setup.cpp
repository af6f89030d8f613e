#include "ddl/artefact_setup.hpp"

#include "catalog/artefact_keys.hpp"
#include "catalog/artefacts.hpp"
#include "load/keyed_loader.hpp"
#include "load/psa_loader.hpp"

namespace loadguard {

void complete_artefacts(Target& target) {
    pg::with_scratch([&] {
        const TableDesc desc(target.relation, AccessShareLock);
        assign_column_ids(target, desc.names(artefact_columns(Artefact::Reject, target, desc)));
        for (const ArtefactInfo& table : kArtefacts) {
            const bool is_needed =
                table.holds_events() || (table.artefact == Artefact::History && !target.is_psa);
            if (is_needed && target.artefact(table.artefact) == InvalidOid)
                create_artefact_table(target, desc, table.artefact);
        }
    });
    complete_indexes(target);
}

void complete_indexes(const Target& target) {
    pg::with_scratch([&] {
        const TableDesc desc(target.relation, AccessShareLock);
        index_artefacts(target, desc,
                        target.is_psa
                            ? require_timeline(target, PsaDesc(target, desc)).prefix(count_of(target.key))
                            : require_key(target, desc));
    });
}

}  // namespace loadguard
