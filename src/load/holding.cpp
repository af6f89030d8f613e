#include "load/holding.hpp"

#include "catalog/held.hpp"
#include "pg/names.hpp"
#include "table/blocks.hpp"

namespace loadguard {

std::vector<int64> clear_held(const Target& target, std::optional<int64> except) {
    std::vector<int64> loads = forget_held(target.id, except);
    for (const int64 load_id : loads) {
        for (const Artefact held : {Artefact::Upsert, Artefact::Delete, Artefact::Tombstone}) {
            if (has_no_pages(target.artefact(held))) continue;
            pg::Query remove(format("DELETE FROM ONLY {} WHERE load_id = $1", target.artefact_name(held)),
                             {load_id});
            as_owner_of(target.relation, [&] { remove.planned(pg::Planning::ByIndex).run(); });
        }
    }
    return loads;
}

void record_held(const Job& job, Engine& engine, const std::optional<Consumption>& consumption,
                 const TargetState& state, const std::vector<Error>& warnings) {
    HeldChange held;
    held.load_id = job.load_id;
    held.instant = job.instant;
    held.replays_past = job.replays_past;
    held.key = job.target.key;
    held.written_columns = job.desc.names(engine.tally().written_columns);

    held.reject_rows = rows_of_load(job.target, Artefact::Reject, job.load_id, as_owner_of);
    if (consumption) held.source_digest = consumption->hold(job, engine);
    if (!consumption || is_remote(job.source->id)) hold_polled_rows(job);
    held.supplied_columns = state.supplied_columns;
    held.named_columns = state.named_columns;
    held.progress = state.progress;
    for (const Error& warning : warnings) append(held.warnings, {warning.message, warning.hint});
    write_held(job.target.id, held);
}

int64 rows_of_load(const Target& target, Artefact artefact, int64 load_id, Identity identity,
                   Snapshot snapshot) {
    pg::Query count(format("SELECT count(*) FROM ONLY {} WHERE load_id = $1", target.artefact_name(artefact)),
                    {load_id});
    int64 rows = 0;
    identity(target.relation, [&] { rows = count.under(snapshot).int64_value().value_or(0); });
    return rows;
}

}  // namespace loadguard
