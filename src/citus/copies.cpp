#include "citus/copies.hpp"

#include "catalog/artefacts.hpp"
#include "table/blocks.hpp"

namespace loadguard {
namespace {

// The load's rows that meet the condition must have consecutive numbers, to which nothing refers.
void renumber(const Job& job, Artefact artefact, const char* condition) {
    if (has_no_pages(job.target.artefact(artefact))) return;
    const std::string table = job.target.artefact_name(artefact);
    const Positions columns = artefact_columns(artefact, job.target, job.desc);
    pg::Query update(
        format("UPDATE ONLY {} t SET _lg_number = n.number FROM (SELECT ctid, min(_lg_number) OVER () - 1"
               " + row_number() OVER (ORDER BY loadguard.checksum(ROW({}, _lg_event)))"
               " FROM ONLY {} WHERE load_id = $1 AND {}) n (tid, number)"
               " WHERE t.ctid = n.tid AND t._lg_number <> n.number",
               table, artefact_column_list(artefact, job.desc, columns), table, condition),
        {job.load_id});
    pg::as_role(job.desc.owner, [&] { update.run(); });
}

}  // namespace

void number_events_alike(const Job& job) {
    // A PSA is read in the order of its key.
    if (job.target.is_psa) return;
    renumber(job, Artefact::Delete, "true");
    renumber(job, Artefact::Tombstone, "true");
    // Only the reject of an absent key has no source_row. An approve copies rejects that are in order
    // already.
    if (job.purpose == Purpose::Load) renumber(job, Artefact::Reject, "source_row IS NULL");
    if (job.purpose == Purpose::RetryRejects) renumber(job, Artefact::Reject, "_lg_event ? 'retry_of'");
}

}  // namespace loadguard
