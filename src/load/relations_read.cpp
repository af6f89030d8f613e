#include "load/relations_read.hpp"

#include "pg/names.hpp"

namespace loadguard {

std::vector<Oid> relations_read(const Target& target) {
    std::vector<Oid> relations = {target.relation};
    for (const ArtefactInfo& artefact : kArtefacts) {
        // The staging table is read only as a source.
        if (artefact.holds_rows() && artefact.artefact != Artefact::Staging)
            relations.push_back(target.artefact(artefact.artefact));
    }
    return relations;
}

std::vector<Oid> relations_read(const Job& job) {
    const Target& target = job.target;
    std::vector<Oid> relations = relations_read(target);
    for (const TableDesc* source : {job.source, job.delete_source, job.whole_source}) {
        if (source != nullptr) relations.push_back(source->id);
    }
    // An approval reads it to decide whether to empty it.
    if (job.purpose == Purpose::Approve && target.consume_source) {
        relations.push_back(target.source.empty() ? target.artefact(Artefact::Staging)
                                                  : pg::find_relation(target.source));
    }
    for (const ForeignKey& key : job.triggers.outgoing) relations.push_back(key.parent);
    for (const ForeignKey& key : job.triggers.incoming) relations.push_back(key.child);
    return relations;
}

}  // namespace loadguard
