#include "commands/held_rows.hpp"

#include "catalog/artefacts.hpp"
#include "model/yielding.hpp"
#include "store/control_values.hpp"
#include "store/psa_desc.hpp"
#include "store/rejects.hpp"

namespace loadguard {
namespace {

// A timestamp that was derived is the instant of the load that stores the record.
class Restamper {
public:
    Restamper(const Job& job, TimestampTz held_at) {
        if (!job.target.is_psa) return;
        const PsaDesc psa(job.target, job.desc);
        column_ = psa.timestamp;
        then_ = inscription_time(job, psa, held_at);
        now_ = inscription_time(job, psa, job.instant);
    }

    void restamp(pg::Row record) const {
        if (column_ != kNoColumn && record.values[column_] == then_) record.set(column_, now_);
    }

private:
    int column_ = kNoColumn;
    Datum then_ = 0, now_ = 0;
};

// In these, $1 is the approve, $2 the held load, and "closures" the rejects that it would have closed. For an
// inspection, $1 and $2 are the same.

std::string close_rejects_sql(const Job& job) {
    return format(
        "UPDATE ONLY {} t SET resolved_by_load_id = $1 WHERE t.resolved_by_load_id IS NULL AND t.load_id <> "
        "$1 AND {} IN (TABLE closures)",
        job.target.artefact_name(Artefact::Reject), reject_identity_sql(job.target));
}

// The held load has not tried the values that they have now.
std::string reopen_edited_sql(const Job& job) {
    const RejectMarks marks(job.target, job.desc);
    return format(
        "UPDATE ONLY {} t SET resolved_by_load_id = NULL WHERE t.resolved_by_load_id = $1 AND {} IN (TABLE "
        "closures)"
        " AND NOT EXISTS (SELECT FROM closures c WHERE c.reject = {})",
        job.target.artefact_name(Artefact::Reject), marks.was_tried, marks.values);
}

std::string reject_columns_sql(const Job& job) {
    return artefact_column_list(Artefact::Reject, job.desc,
                                artefact_columns(Artefact::Reject, job.target, job.desc)) +
           ", reject_reason, reject_detail";
}

// Only the empty columns are filled in, as the user may have corrected the others since.
std::string update_failed_retries_sql(const Job& job) {
    const Strings values = strings_of(
        job.desc.names(artefact_columns(Artefact::Reject, job.target, job.desc)),
        [](const std::string& name) {
            const std::string column = pg::quote_name(artefact_column_name(Artefact::Reject, name));
            return format("coalesce(t.{}, h.{})", column, column);
        });
    const std::string table = job.target.artefact_name(Artefact::Reject);
    return format(
        "UPDATE ONLY {} t SET ({}) = ({}, h.reject_reason, h.reject_detail) FROM ONLY {} h WHERE h.load_id = "
        "$2 AND h._lg_event ? 'retry_of'"
        " AND t.resolved_by_load_id IS NULL AND {} = (h._lg_event ->> 'retry_of')::uuid",
        table, reject_columns_sql(job), join(values), table, reject_identity_sql(job.target));
}

// The copies are numbered from $3, which is above the number of any reject that the approve itself found. $4
// is its instant.
std::string copy_rejects_sql(const Job& job, bool may_be_rerun) {
    const std::string table = job.target.artefact_name(Artefact::Reject);
    const std::string columns = reject_columns_sql(job) + ", operation, source_row" +
                                (job.catalog.is_shard() ? format(", {}", kShardKeyColumn) : "");
    return format(
        "INSERT INTO {} ({}, load_id, _lg_number, _lg_event, resolved_by_load_id)"
        " SELECT {}, $1, $3 + row_number() OVER (ORDER BY t._lg_number), jsonb_build_object('arrived_at', "
        "$4) || t._lg_event,"
        " CASE WHEN c._lg_reject IS NOT NULL THEN $1 END"
        " FROM ONLY {} t LEFT JOIN (SELECT DISTINCT * FROM closures) c (_lg_reject) ON c._lg_reject = {}"
        " WHERE t.load_id = $2 AND (t._lg_event ? 'retry_of') IS NOT TRUE"
        " AND ($1 <> $2 OR t.resolved_by_load_id = $2) AND {}",
        table, columns, columns, table, reject_identity_sql(job.target),
        may_be_rerun ? is_unseen_sql(job.target, "t.source_row", "t._lg_event") : "true");
}

std::string remove_originals_sql(const Job& job) {
    return format("DELETE FROM ONLY {} WHERE load_id = $2 AND resolved_by_load_id = $2 AND _lg_number <= $3",
                  job.target.artefact_name(Artefact::Reject));
}

}  // namespace

std::unique_ptr<PreparedChange> HeldRows::prepare(const Job& job, Findings&) const {
    auto change = std::make_unique<PreparedChange>(job.desc, job.desc.positions_of(columns));
    const Restamper restamper(job, instant);
    for (const Artefact table : {Artefact::Upsert, Artefact::Delete, Artefact::Tombstone}) {
        read_held_events(job, table, load_id, [&](const Event& event, PreparedChange::Effect effect) {
            restamper.restamp(event.row);
            change->add(event, effect);
        });
    }
    return change;
}

void HeldRows::conclude(const Job& job) const {
    constexpr int64 kMostOwnRejects = int64{1} << 39;
    pg::RowStore closures({{"reject", UUIDOID}});
    job.catalog.read_closures(load_id, closures);
    const auto run = [&](const std::string& sql) {
        pg::Query query(sql, {job.load_id, load_id, job.catalog.first_event_number() + kMostOwnRejects,
                              int64{job.instant}});
        pg::as_role(job.desc.owner, [&] {
            yielding(job, job.target.artefact(Artefact::Reject),
                     [&] { query.with("closures", closures).run(); });
        });
    };
    if (!closures.empty()) run(close_rejects_sql(job));
    if (!closures.empty()) run(reopen_edited_sql(job));
    if (!has_rejects) return;
    run(update_failed_retries_sql(job));
    run(copy_rejects_sql(job, may_be_rerun));
    if (job.load_id == load_id) run(remove_originals_sql(job));
}

std::string HeldRows::encoded() const { return pg::encode(*this); }

}  // namespace loadguard
