#include "citus/cluster_engine.hpp"

#include "catalog/held.hpp"
#include "citus/lent_defaults.hpp"
#include "citus/placement.hpp"
#include "citus/references.hpp"
#include "citus/routing.hpp"
#include "citus/support.hpp"
#include "citus/totals.hpp"
#include "pg/names.hpp"
#include "source/consume.hpp"

namespace loadguard {
namespace {

class ClusterEngine final : public Engine {
public:
    explicit ClusterEngine(const Job& job);

    Findings prepare(const Preparation& preparation) override;
    void propose() override;
    void validate() override;
    bool apply() override;
    void hold() override;
    Tally tally() override;
    void conclude(const Preparation&) override { cluster_->ask(Task::Conclude, ""); }
    Digest digest_of(Oid source) override;
    void consume(Oid source) override;
    Digest keep_rows(const ConsumedSource& source) override;
    std::optional<Unmatched> consume_kept(const ConsumedSource& source, int64 held_load,
                                          bool was_full) override;
    void close() override;

private:
    std::vector<Oid> sources_beside() const;
    void open(const Opening& opening);
    Digest digest_from_shards(Task task, Oid source);
    void require_deletable(Oid source) const;
    bool has_scope() const { return job_.full && !job_.target.scope_columns.empty(); }
    Error late_rejects(const char* consequence) const;

    const Job& job_;
    ShardKey key_;
    Transit transit_;
    References references_;
    std::vector<Oid> sources_beside_;
    std::optional<Cluster> cluster_;
    std::vector<ShardReport> shard_reports_;
    pg::Fields new_columns_;
    bool is_validated_ = false, has_rejects_ = false;
};

ClusterEngine::ClusterEngine(const Job& job)
    : job_(job),
      key_(job.desc),
      transit_(job.target, key_),
      references_(job, key_),
      sources_beside_(sources_beside()) {
    announce_writes(job.target);
    Opening opening;
    opening.terms = job;
    opening.previous = job.previous;
    opening.shares_scope =
        has_scope() && !key_.is_reference() && !contains(job.target.scope_columns, key_.column());
    opening.defaults = describe_defaults(job.desc);
    opening.added_columns = added_columns(job.target.id);
    references_.describe(opening);
    opening.payload_column = job.target.payload_column;
    opening.had_partial_events = job.target.had_partial_events;
    opening.had_key_changes = job.target.had_key_changes;
    opening.reads_plain_copy = job.target.reads_plain_copy;
    new_columns_ = route_sources(job, key_, transit_, opening);
    cluster_.emplace(job.target, Cluster::Use::Write, joined(sources_beside_, references_.neighbours()));
    open(opening);
}

std::vector<Oid> ClusterEngine::sources_beside() const {
    std::vector<Oid> sources;
    for (const TableDesc* source : {job_.source, job_.delete_source}) {
        if (source != nullptr) sources.push_back(source->id);
    }
    // An approve reads no source, but may consume one.
    if (job_.purpose == Purpose::Approve) sources.push_back(find_consumed_table(job_.target));
    sources.erase(std::remove_if(sources.begin(), sources.end(),
                                 [&](Oid source) { return !lies_beside(job_.target, source); }),
                  sources.end());
    return sources;
}

void ClusterEngine::open(const Opening& opening) {
    for (const bool is_last_try : {false, true}) {
        cluster_->ask(Task::Begin, "");
        const std::vector<RejectCensus> rejects = cluster_->ask_all<RejectCensus>(Task::Open, opening);
        has_rejects_ = any_of(rejects, [](const RejectCensus& census) { return census.has_any; });
        if (all_of(rejects, [](const RejectCensus& census) { return census.misplaced == 0; })) return;
        if (is_last_try) throw concurrent_write(job_.desc);
        cluster_->ask(Task::Close, "");
        rehome_rejects(job_.target);
    }
}

Findings ClusterEngine::prepare(const Preparation& preparation) {
    Findings total;
    for (const Findings& part : cluster_->ask_all<Findings>(Task::Prepare, preparation.encoded())) {
        total = {total.rows + part.rows, total.touched + part.touched,
                 std::max(total.touched_by, part.touched_by)};
    }
    return total;
}

// Which rows a full extract deletes depends on all of it. So the shards are told what they have found between
// them, and one that learns something compares again.
void ClusterEngine::propose() {
    constexpr int kMostRounds = 8;
    // The scope is that of the accepted rows, so the shards validate as they propose.
    if (has_scope()) references_.prepare_for(true, true, transit_);
    Discoveries told;
    for (int round = 0; round < kMostRounds; round++) {
        shard_reports_ = cluster_->ask_all<ShardReport>(Task::Propose, Pooled{has_rejects_, told});
        if (!job_.full || shard_reports_.size() == 1) return;
        Discoveries found = pooled(shard_reports_);
        if (pg::encode(found) == pg::encode(told)) return;
        told = std::move(found);
    }
    throw Error(ERRCODE_FEATURE_NOT_SUPPORTED,
                format("the shards of {} cannot agree on the scope of the extract", job_.desc.name))
        .with_hint("Add the distribution column to scope_columns.");
}

void ClusterEngine::validate() {
    if (std::exchange(is_validated_, true)) return;
    const Tally proposed = tally();
    references_.prepare_for(proposed.deleted > 0, proposed.updated > 0, transit_);
    draw_defaults(job_, cluster_->shards(), shard_reports_, transit_);
    shard_reports_ = cluster_->ask_all<ShardReport>(Task::Validate, Nothing{});
}

bool ClusterEngine::apply() {
    const Strings scope = pooled(shard_reports_).scope;
    shard_reports_ = cluster_->ask_all<ShardReport>(Task::Apply, Nothing{});
    if (pooled(shard_reports_).scope != scope) throw late_rejects("narrow the scope of the extract");
    return all_of(shard_reports_, [](const ShardReport& shard_report) { return shard_report.is_applied; });
}

void ClusterEngine::hold() {
    if (any_of(shard_reports_, [](const ShardReport& shard_report) { return shard_report.is_applied; }))
        throw late_rejects("pass max_reject_pct");
    shard_reports_ = cluster_->ask_all<ShardReport>(Task::Hold, held_loads(job_.target.id));
}

// The other shards have written their part by then, so the load can only fail.
Error ClusterEngine::late_rejects(const char* consequence) const {
    return Error(ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION,
                 format("the rows that {} refused only as they were written {}", job_.desc.name, consequence))
        .with_hint(
            "Check the source against the table's triggers, and its constraints on columns that fill "
            "themselves.");
}

Tally ClusterEngine::tally() {
    Tally total = total_of(job_, shard_reports_);
    total.new_columns = new_columns_;
    return total;
}

Digest ClusterEngine::digest_from_shards(Task task, Oid source) {
    Digest total;
    for (const Digest& part : cluster_->ask_all<Digest>(task, pg::qualified_name(source))) total.add(part);
    return total;
}

Digest ClusterEngine::digest_of(Oid source) {
    return contains(sources_beside_, source) ? digest_from_shards(Task::Digest, source)
                                             : digest_of_rows(source, job_.snapshot);
}

Digest ClusterEngine::keep_rows(const ConsumedSource& source) {
    return contains(sources_beside_, source.table()) ? digest_from_shards(Task::KeepRows, source.table())
                                                     : keep_rows_read(job_, source);
}

// The shards may be called as another role than the caller.
void ClusterEngine::require_deletable(Oid source) const {
    if (source != job_.target.artefact(Artefact::Staging)) require_privileges(source, ACL_DELETE);
}

void ClusterEngine::consume(Oid source) {
    if (!contains(sources_beside_, source)) return consume_rows(job_.target, source, job_.snapshot);
    require_deletable(source);
    cluster_->ask_all<Nothing>(Task::Consume, pg::qualified_name(source));
}

std::optional<Unmatched> ClusterEngine::consume_kept(const ConsumedSource& source, int64 held_load,
                                                     bool was_full) {
    if (!contains(sources_beside_, source.table()))
        return consume_kept_rows(job_, source, held_load, was_full);
    // The shards read all of their source, so a full load has kept only a digest.
    if (was_full) return std::nullopt;
    require_deletable(source.table());
    const KeptRowsOrder order{pg::qualified_name(source.table()), held_load};
    std::optional<Unmatched> total;
    for (const auto& part : cluster_->ask_all<std::optional<Unmatched>>(Task::ConsumeKept, order)) {
        if (!part) continue;
        const Unmatched so_far = total.value_or(Unmatched{});
        total = {so_far.gone + part->gone, so_far.arrived + part->arrived};
    }
    return total;
}

void ClusterEngine::close() {
    if (transit_.is_used()) cluster_->ask(Task::EmptyTransit, "");
    cluster_->ask(Task::Close, "");
}

}  // namespace

std::unique_ptr<Engine> make_cluster_engine(const Job& job) { return std::make_unique<ClusterEngine>(job); }

}  // namespace loadguard
