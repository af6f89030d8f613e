// loadguard.approve(): a load whose rows are those that an aborted load or a dry run held.
#include "change/open_rejects.hpp"
#include "load/entry_points.hpp"
#include "load/holding.hpp"
#include "pg/function.hpp"
#include "psa/timeline.hpp"
#include "registry/artefacts.hpp"
#include "setup/version_queries.hpp"
#include "steer/past_load.hpp"

namespace loadguard {
namespace {

class Approval final : public Steering {
public:
    explicit Approval(PastLoad load) : load_(std::move(load)) {}

    int64 steered_load() const override { return load_.id; }
    std::unique_ptr<PreparedChange> prepare(const Job& job) override;
    void conclude(const Job& job, Tally& tally, TargetState& state) override;

private:
    void require_privileges_for_change() const;
    void read_rows(const Job& job, PreparedChange& change) const;
    void carry_rejects(const Job& job) const;
    void move_state(const Tally& tally, TargetState& state) const;
    void consume_if_unchanged(const Job& job, Tally& tally) const;

    PastLoad load_;
    HeldChange held_;
};

std::unique_ptr<PreparedChange> Approval::prepare(const Job& job) {
    load_.target = job.target;
    held_ = require_held(load_, job.snapshot);
    require_privileges_for_change();
    if (rows_of_load(job.target, Artefact::Reject, load_.id, job.snapshot) != held_.reject_rows) {
        throw refusal(format("some rejects of {} have been removed", load_.label()),
                      "Load again, and review that.");
    }
    auto change =
        std::make_unique<PreparedChange>(job.shape, load_.known_columns(job.shape, held_.written_columns));
    read_rows(job, *change);
    return change;
}

void Approval::require_privileges_for_change() const {
    const AclMode keyed = ACL_UPDATE | (load_.counts.deleted > 0 ? ACL_DELETE : 0);
    require_privileges(load_.target.relation, ACL_INSERT | (load_.target.is_psa ? 0 : keyed));
}

void Approval::read_rows(const Job& job, PreparedChange& change) const {
    const auto select = [&](Artefact table, const std::string& kind) {
        return format(
            "SELECT {}, _lg_kind FROM {} h WHERE _lg_load = $1",
            job.shape.column_list(all_columns(job.shape)),
            artefact_rows_sql(job.target, job.shape, table, {"load_id AS _lg_load", kind + " AS _lg_kind"}));
    };
    const int delete_kind =
        held_.all_deletes_flagged ? PreparedChange::kFlaggedDelete : PreparedChange::kDelete;
    pg::Query rows(
        format("{} UNION ALL {}",
               select(Artefact::Upsert, format("CASE WHEN is_new_row THEN {} ELSE {} END",
                                               int{PreparedChange::kInsert}, int{PreparedChange::kUpdate})),
               select(Artefact::Delete, std::to_string(delete_kind))),
        {load_.id});
    rows.under(job.snapshot);
    if (!job.target.is_psa) return pg::as_role(job.shape.owner, [&] { rows.into(change.rows); });

    // A timestamp that was derived is the instant of the load that stores the record.
    const PsaShape psa(job.target, job.shape);
    const Datum then = inscription_time(job, psa, held_.instant);
    const Datum now = inscription_time(job, psa, job.instant);
    const pg::Row record = pg::Row::allocate(job.shape.width() + 1);
    pg::as_role(job.shape.owner, [&] {
        rows.for_each([&](pg::Row row) {
            record.take_all(row, job.shape.width() + 1);
            if (record.values[psa.timestamp] == then) record.set(psa.timestamp, now);
            change.rows.add(record);
        });
    });
}

void Approval::conclude(const Job& job, Tally& tally, TargetState& state) {
    carry_rejects(job);
    move_state(tally, state);
    if (held_.source_digest && job.target.consume_source) consume_if_unchanged(job, tally);
    tally.staged = load_.counts.staged;
    tally.unchanged += load_.counts.unchanged;
    tally.rejected += load_.counts.rejected;
    tally.upsert_base = load_.counts.upsert_base;
    tally.delete_base = load_.counts.delete_base;
}

// The held load's rejects become this load's, and those that it would have closed are closed.
void Approval::carry_rejects(const Job& job) const {
    pg::RowStore closures({{"reject", UUIDOID}});
    read_closures(load_.id, closures);
    const std::string table = job.target.artefact_name(Artefact::Reject);
    const std::string identity = reject_identity_sql(job.target);
    const std::string columns =
        artefact_column_list(Artefact::Reject, job.shape,
                             artefact_columns(Artefact::Reject, job.target, job.shape)) +
        ", operation, reject_reason, reject_detail, source_row";
    pg::Query close(format("UPDATE ONLY {} t SET resolved_by_load_id = $1 WHERE t.resolved_by_load_id IS NULL"
                           " AND t.load_id <> $1 AND {} IN (TABLE closures)",
                           table, identity),
                    {job.load_id});
    pg::Query copy(format("INSERT INTO {} ({}, load_id, resolved_by_load_id) SELECT {}, $1, CASE WHEN "
                          "c._lg_reject IS NOT NULL THEN $1 END"
                          " FROM ONLY {} t LEFT JOIN (SELECT DISTINCT * FROM closures) c (_lg_reject) ON "
                          "c._lg_reject = {} WHERE t.load_id = $2",
                          table, columns, columns, table, identity),
                   {job.load_id, load_.id});
    pg::as_role(job.shape.owner, [&] {
        if (!closures.empty()) close.with("closures", closures).run();
        if (held_.reject_rows > 0) copy.with("closures", closures).run();
    });
}

// What somebody has reset since the change was held stays so, or the rows they want read again would not be.
void Approval::move_state(const Tally& tally, TargetState& state) const {
    if (state.bookmark_at == load_.bookmark_before) state.bookmark_at = held_.state.bookmark_at;
    // The watermark may be that of a row that has now been rejected.
    if (state.watermark == load_.watermark_before && tally.rejected == 0)
        state.watermark = held_.state.watermark;
    state.newest_record = held_.state.newest_record;
    state.supplied_columns = held_.state.supplied_columns;
}

void Approval::consume_if_unchanged(const Job& job, Tally& tally) const {
    const std::string name = job.target.source_name();
    if (pg::find_relation(name) == InvalidOid) return;
    const Oid source = lock_source(job.target, name, "source");
    require_consumable(source);
    if (digest_of(source, job.snapshot) == held_.source_digest)
        return consume(job.target, source, job.snapshot);
    tally.warnings.push_back(
        Error(ERRCODE_WARNING, format("{} was not emptied, as it has changed since load {}", name, load_.id))
            .with_hint(
                "The next load reads all that it holds. Remove the approved rows if they are still there."));
}

// The same source, against the same table, gives the same change.
class Repetition final : public Steering {
public:
    explicit Repetition(PastLoad load) : load_(std::move(load)) {}

    int64 steered_load() const override { return load_.id; }
    void conclude(const Job&, Tally&, TargetState&) override {}

    std::unique_ptr<PreparedChange> prepare(const Job& job) override {
        const std::optional<WithdrawnLoad> withdrawn = read_withdrawn(load_.id);
        if (withdrawn && withdrawn->digest == digest_of_sources(job)) return nullptr;
        throw changed();
    }

    Request request(const WithdrawnLoad& withdrawn) {
        Request request = steered_request(load_, Purpose::Load, *this);
        request.source = given_relation(withdrawn.source);
        request.delete_source = given_relation(withdrawn.delete_source);
        request.mode = withdrawn.mode;
        request.effective_at = withdrawn.effective_at;
        return request;
    }

private:
    Error changed() const {
        return refusal(format("the source or the target of {} has changed since", load_.label()),
                       "Load again, and review that.");
    }

    Oid given_relation(const std::optional<std::string>& name) const {
        const Oid relation = name ? pg::find_relation(*name) : InvalidOid;
        if (name && relation == InvalidOid) throw changed();
        return relation;
    }

    PastLoad load_;
};

}  // namespace
}  // namespace loadguard

using namespace loadguard;

SQL_FUNCTION(loadguard_approve) {
    const int64 load_id = DatumGetInt64(pg::Arguments(fcinfo).required("load_id"));
    require_primary("approve a load");
    const PastLoad load(load_id);
    if (!load.is_held()) {
        throw refusal(format("{} holds no change to approve: its status is {}", load.label(), load.status),
                      "Only an aborted load or a dry run can be approved.");
    }
    if (const std::optional<WithdrawnLoad> withdrawn = read_withdrawn(load_id)) {
        Repetition repetition(load);
        return load_for_sql(fcinfo, repetition.request(*withdrawn));
    }
    Approval approval(load);
    Request request = steered_request(load, Purpose::Approve, approval);
    const std::optional<HeldChange> held = read_held(load_id);
    if (held && held->replays_past) request.effective_at = held->instant;
    return load_for_sql(fcinfo, request);
}
