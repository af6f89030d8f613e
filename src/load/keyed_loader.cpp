#include "load/keyed_loader.hpp"

#include "resolve/comparison.hpp"
#include "resolve/prepared_rows.hpp"
#include "store/deferred.hpp"
#include "validate/executor_rejects.hpp"
#include "validate/trigger_effects.hpp"
#include "validate/validation.hpp"

extern "C" {
#include "access/xact.h"
}

namespace loadguard {
namespace {

// Nothing vanishes: each row that was read is a change, is unchanged, or is a reject.
[[maybe_unused]] bool accounts_for_every_row(Proposal& proposal) {
    int64 changes = proposal.tally.inserted;
    proposal.changes.for_each_live(
        [&](const Change& change) { changes += change.origin.kind == Origin::Kind::Source ? 1 : 0; });
    return proposal.tally.staged == changes + proposal.tally.unchanged + proposal.rejects.count_from_source();
}

class KeyedLoader final : public Loader {
public:
    explicit KeyedLoader(const Job& job)
        : job_(job), key_(require_key(job.target, job.desc)), table_(job.desc, key_, job.snapshot) {}

    void propose() override;
    void validate() override;
    bool apply() override;
    void hold() override;
    Tally tally() override;

private:
    void compare_afresh();
    void require_in_order();
    void count_scope();
    void reject_or_rethrow(const Error& error, const Statement& failed);
    bool propose_with_rehearsals();
    void forget_rejected_positions();
    void write_tombstones();
    void close_rejects_of_extract();
    void accept_changes();

    const Job& job_;
    Key key_;
    TableReader table_;
    std::unique_ptr<Proposal> proposal_;
    std::optional<Validation> validation_;
    WithheldDeletes withheld_;
    // Whether the comparison must write an event, and roll back, to know that it is good.
    bool rehearses_ = false;
    // Of the live changes, by Operation, those that a trigger skipped.
    int64 skipped_[3] = {};
};

void KeyedLoader::propose() {
    // Which rows are in scope, and which old keys go, depends on which source rows are accepted.
    const bool changes_keys = job_.target.can_change_keys();
    do {
        compare_afresh();
        if (changes_keys || proposal_->unchanged_scope) validate();
    } while (job_.prepared == nullptr && withheld_.revise(job_, proposal_->rejects, proposal_.get()));
    if (proposal_->unchanged_scope) count_scope();
    table_.close();
}

void KeyedLoader::compare_afresh() {
    validation_.reset();
    const auto new_proposal = [&]() -> Proposal& {
        return *(proposal_ = std::make_unique<Proposal>(job_, key_));
    };
    if (job_.prepared != nullptr) {
        propose_prepared(job_, table_, new_proposal());
    } else {
        for (FilterState filter; !compare(job_, table_, new_proposal(), filter, withheld_, rehearses_);)
            proposal_->tombstones.close();
    }
    proposal_->tombstones.close();
    if (job_.replays_past) require_in_order();
}

void KeyedLoader::require_in_order() {
    const int updated_at = job_.desc.position_of(kRowUpdatedAt);
    proposal_->changes.for_each_live([&](const Change& change) {
        if (change.operation == Operation::Insert) return;
        const pg::Row stored = table_.fetch(change.address).row;
        if (stored.nulls[updated_at] || stored.as_int64(updated_at) < job_.instant) return;
        throw Error(
            ERRCODE_INVALID_PARAMETER_VALUE,
            format("effective_at is earlier than a row of {} that the load would replace", job_.desc.name))
            .with_hint("Replay old extracts into an empty table, oldest first.");
    });
}

void KeyedLoader::count_scope() {
    if (!proposal_->is_whole_extract) return;
    const Scope scope = proposal_->accepted_scope(job_);
    pg::Query count(format("SELECT count(*) FROM {} t WHERE {}", only_sql(job_.desc.id), scope.condition()));
    proposal_->tally.delete_base =
        count.with("scopes", scope.values()).under(job_.snapshot).int64_value().value_or(0);
}

void KeyedLoader::validate() {
    if (!validation_ && proposal_->changes.size() > 0) validation_.emplace(job_, table_, *proposal_);
    while (delete_unrenewed_rows(job_, table_, *proposal_)) validation_.emplace(job_, table_, *proposal_);
    Assert(job_.purpose != Purpose::Load || accounts_for_every_row(*proposal_));
    table_.close();
}

bool KeyedLoader::apply() {
    Statement statement(job_, key_, *proposal_);
    if (validation_) validation_->fill(statement);
    const std::optional<Error> error =
        pg::attempt([&] { pg::with_scratch([&] { checking_deferred(job_, [&] { statement.run(); }); }); });
    if (error) {
        reject_or_rethrow(*error, statement);
        statement.clear();
        return false;
    }
    if (job_.triggers.before_row) review_trigger_effects(job_, table_, *proposal_, statement);
    for (const Operation operation : {Operation::Insert, Operation::Update, Operation::Delete}) {
        skipped_[static_cast<int>(operation)] =
            proposal_->changes.live(operation) - statement.written(operation);
    }
    if (statement.written_rows().writer()) proposal_->tally.written_rows = statement.written_rows();
    statement.write_history(table_);
    statement.clear();
    write_tombstones();
    proposal_->rejects.write();
    close_rejects_of_extract();
    accept_changes();
    return true;
}

// A row that only writing shows to be bad may hide an older good event of its key. False if none can.
bool KeyedLoader::propose_with_rehearsals() {
    if (!proposal_->has_older_events || std::exchange(rehearses_, true)) return false;
    propose();
    validate();
    return true;
}

void KeyedLoader::reject_or_rethrow(const Error& error, const Statement& failed) {
    const std::optional<Violation> violation = violation_in(job_, error);
    if (!violation) throw Error(error);
    // The likelier cause is a row that somebody wrote after the load's snapshot was taken.
    if (relates_rows(violation->reason) && (!job_.excludes_writers || IsolationUsesXactSnapshot()))
        throw concurrent_write(job_.desc);

    if (!relates_rows(violation->reason) && propose_with_rehearsals()) return;
    const int64 struck_out = proposal_->changes.struck_out().size();
    reject_culprits(job_, key_, *proposal_, failed);
    if (proposal_->changes.struck_out().size() == struck_out) throw Error(error);
    validation_->judge_rules();
    validate();
    // The scope may have shrunk, which the other shards must learn.
    if (job_.shared_scope != nullptr) proposal_->accepted_scope(job_);
}

// An undo puts the old ones back instead of remembering its deletes.
void KeyedLoader::write_tombstones() {
    ChangeSet& changes = proposal_->changes;
    const bool has_earlier_arrivals =
        job_.purpose != Purpose::Load ||
        changes.live_retries(Operation::Insert) + changes.live_retries(Operation::Update) > 0;
    if (changes.live(Operation::Delete) > 0 || has_earlier_arrivals) {
        changes.for_each_live([&](const Change& change) {
            if (change.is_delete() && job_.purpose != Purpose::Undo) proposal_->tombstones.replace(change);
            if (!change.is_delete() && change.arrived_at != kArrivesNow)
                proposal_->tombstones.note_arrival(change);
        });
    }
    forget_rejected_positions();
    proposal_->tombstones.write();
}

// A key that a resync rejects keeps its stored row, whose position would hold back all that follows.
void KeyedLoader::forget_rejected_positions() {
    if (!job_.forgets_positions || proposal_->feed.order_in_target().empty()) return;
    proposal_->rejects.for_each([&](pg::Row reject) {
        if (table_.find(reject)) proposal_->tombstones.forget_position(reject);
    });
    table_.close();
}

void KeyedLoader::close_rejects_of_extract() {
    if (!proposal_->is_whole_extract) return;
    if (job_.subset != nullptr) {
        if (job_.subset->rejects.empty()) return;
        return proposal_->rejects.earlier().close_where("(t.load_id, t._lg_number) IN (TABLE scopes)",
                                                        &job_.subset->rejects);
    }
    if (!proposal_->unchanged_scope) return proposal_->rejects.earlier().close_where("true", nullptr);
    const Scope scope = proposal_->accepted_scope(job_);
    proposal_->rejects.earlier().close_where(scope.condition(Artefact::Reject), &scope.values());
}

void KeyedLoader::accept_changes() {
    if (!proposal_->feed.tracks_watermark()) return;
    proposal_->changes.for_each_live([&](const Change& change) { proposal_->feed.accept(change.row); });
}

void KeyedLoader::hold() {
    // Approve will not have the older events.
    if (proposal_->may_fail_to_write) propose_with_rehearsals();
    forget_rejected_positions();
    EventWriter upserts(job_, Artefact::Upsert), deletes(job_, Artefact::Delete);
    proposal_->changes.for_each_live([&](const Change& change) {
        (change.is_delete() ? deletes : upserts).add(change, change.operation == Operation::Insert);
    });
    upserts.write(true);
    deletes.write(true);
    proposal_->tombstones.hold();
    proposal_->rejects.write_for_reading();
    close_rejects_of_extract();
    accept_changes();
}

Tally KeyedLoader::tally() {
    const ChangeSet& changes = proposal_->changes;
    const auto done = [&](Operation operation) {
        return changes.live(operation) - skipped_[static_cast<int>(operation)];
    };
    Tally tally = proposal_->tally;
    tally.inserted += done(Operation::Insert);
    tally.updated = done(Operation::Update);
    tally.deleted = done(Operation::Delete);
    tally.unchanged +=
        skipped_[static_cast<int>(Operation::Insert)] + skipped_[static_cast<int>(Operation::Update)];
    tally.rejected = proposal_->rejects.count();
    tally.rejected_source_rows = proposal_->rejects.count_from_source();
    tally.target_rows = tally.rows_before + tally.inserted - tally.deleted;
    if (job_.purpose == Purpose::Load) {
        tally.retried_upserts =
            changes.live_retries(Operation::Insert) + changes.live_retries(Operation::Update);
        tally.retried_deletes = changes.live_retries(Operation::Delete);
    }
    tally.written_columns = proposal_->written.positions();
    proposal_->feed.report(tally);
    return tally;
}

}  // namespace

Key require_key(const Target& target, const TableDesc& desc) {
    if (target.key.empty()) {
        throw Error(ERRCODE_INVALID_TABLE_DEFINITION, format("{} has no primary key", desc.name))
            .with_hint(
                "Add a primary key, or name the columns of a unique constraint with key => ARRAY[...].");
    }
    if (const std::optional<Key> key = find_key(desc, target.key)) return *key;
    throw Error(ERRCODE_INVALID_TABLE_DEFINITION,
                format("{} has no plain unique constraint on its key ({})", desc.name, join(target.key)))
        .with_hint(format("Run ALTER TABLE {} ADD UNIQUE ({}), or register another key.", desc.name,
                          join(strings_of(target.key, pg::quote_name))));
}

std::unique_ptr<Loader> make_keyed_loader(const Job& job) { return std::make_unique<KeyedLoader>(job); }

}  // namespace loadguard
