#include "commands/held_rows.hpp"

#include "catalog/artefacts.hpp"
#include "store/control_values.hpp"
#include "store/open_rejects.hpp"
#include "store/version_queries.hpp"

namespace loadguard {
namespace {

void read_rows(const Job& job, const HeldRows& held, PreparedChange& change) {
    const auto select = [&](Artefact table, const std::string& kind) {
        return format(
            "SELECT {}, _lg_kind FROM {} h WHERE _lg_load = $1", job.desc.column_list(all_columns(job.desc)),
            artefact_rows_sql(job.target, job.desc, table, {"load_id AS _lg_load", kind + " AS _lg_kind"}));
    };
    const int delete_kind =
        held.all_deletes_flagged ? PreparedChange::kFlaggedDelete : PreparedChange::kDelete;
    pg::Query rows(
        format("{} UNION ALL {}",
               select(Artefact::Upsert, format("CASE WHEN is_new_row THEN {} ELSE {} END",
                                               int{PreparedChange::kInsert}, int{PreparedChange::kUpdate})),
               select(Artefact::Delete, std::to_string(delete_kind))),
        {held.load_id});
    rows.under(job.snapshot);
    if (!job.target.is_psa) return pg::as_role(job.desc.owner, [&] { rows.into(change.rows); });

    // A timestamp that was derived is the instant of the load that stores the record.
    const PsaDesc psa(job.target, job.desc);
    const Datum then = inscription_time(job, psa, held.instant);
    const Datum now = inscription_time(job, psa, job.instant);
    const pg::Row record = pg::Row::allocate(job.desc.width() + 1);
    pg::as_role(job.desc.owner, [&] {
        rows.for_each([&](pg::Row row) {
            record.take_all(row, job.desc.width() + 1);
            if (record.values[psa.timestamp] == then) record.set(psa.timestamp, now);
            change.rows.add(record);
        });
    });
}

}  // namespace

std::unique_ptr<PreparedChange> HeldRows::prepare(const Job& job, Findings&) const {
    auto change = std::make_unique<PreparedChange>(job.desc, job.desc.positions_of(columns));
    read_rows(job, *this, *change);
    return change;
}

void HeldRows::conclude(const Job& job) const {
    pg::RowStore closures({{"reject", UUIDOID}});
    job.catalog.read_closures(load_id, closures);
    const std::string table = job.target.artefact_name(Artefact::Reject);
    const std::string identity = reject_identity_sql(job.target);
    const std::string columns =
        artefact_column_list(Artefact::Reject, job.desc,
                             artefact_columns(Artefact::Reject, job.target, job.desc)) +
        ", operation, reject_reason, reject_detail, source_row" +
        (job.catalog.is_shard() ? format(", {}", kShardKeyColumn) : "");
    pg::Query close(format("UPDATE ONLY {} t SET resolved_by_load_id = $1 WHERE t.resolved_by_load_id IS NULL"
                           " AND t.load_id <> $1 AND {} IN (TABLE closures)",
                           table, identity),
                    {job.load_id});
    pg::Query copy(format("INSERT INTO {} ({}, load_id, resolved_by_load_id) SELECT {}, $1, CASE WHEN "
                          "c._lg_reject IS NOT NULL THEN $1 END"
                          " FROM ONLY {} t LEFT JOIN (SELECT DISTINCT * FROM closures) c (_lg_reject) ON "
                          "c._lg_reject = {} WHERE t.load_id = $2",
                          table, columns, columns, table, identity),
                   {job.load_id, load_id});
    pg::as_role(job.desc.owner, [&] {
        if (!closures.empty()) close.with("closures", closures).run();
        if (has_rejects) copy.with("closures", closures).run();
    });
}

std::string HeldRows::encoded() const { return pg::encode(*this); }

}  // namespace loadguard
