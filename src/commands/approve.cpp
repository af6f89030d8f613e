#include "commands/approve.hpp"

#include "catalog/checks.hpp"
#include "catalog/file_log.hpp"
#include "catalog/lost_rows.hpp"
#include "commands/held_rows.hpp"
#include "load/entry_points.hpp"
#include "load/holding.hpp"
#include "load/withdrawal.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "source/feed.hpp"
#include "table/identity.hpp"

namespace loadguard {
namespace {

// The held load's watermark may be that of a row that has now been rejected.
std::optional<std::string> watermark_to_leave(const PastLoad& load, const std::optional<std::string>& held,
                                              const Tally& tally) {
    return tally.rejected > load.counts.rejected ? load.before.watermark : held;
}

class Approval final : public Steering {
public:
    explicit Approval(PastLoad load) : load_(std::move(load)) {}

    int64 steered_load() const override { return load_.named_id; }
    void prepare(Job& job, Engine& engine) override;
    void complete(const Job& job, Engine& engine, Tally& tally) override;
    void conclude(const Job& job, Engine& engine, Tally& tally, TargetState& state) override;

private:
    void require_privileges_for_change() const;
    bool was_rerun_possible() const;
    bool relies_on_stored_rows() const;
    void require_rows_relied_on(const Job& job) const;
    void move_state(const Tally& tally, TargetState& state) const;

    PastLoad load_;
    HeldChange held_;
    HeldRows rows_;
};

void Approval::prepare(Job& job, Engine& engine) {
    load_.target = job.target;
    held_ = require_held(load_, as_owner_of, job.snapshot);
    require_privileges_for_change();
    require_rows_relied_on(job);
    require_held_rejects(load_, held_, job.snapshot);
    rows_.load_id = load_.id;
    rows_.instant = held_.instant;
    rows_.columns = load_.known_columns(job.desc, held_.written_columns);
    rows_.may_be_rerun = load_.mode == "incremental" && !held_.source_digest && was_rerun_possible();
    rows_.has_rejects = held_.reject_rows > 0;
    engine.prepare(rows_);
}

// As the held load judged it, which went by its own file and not by earlier ones.
bool Approval::was_rerun_possible() const {
    const std::optional<LoggedFile> file = file_of_load(load_.id);
    Target as_loaded = load_.target;
    as_loaded.had_partial_events = (file && file->is_json_lines) || as_loaded.can_change_keys();
    return may_be_rerun(as_loaded, file);
}

// The rows that it found unchanged are not held, so nothing could put them back. Partial events were filled
// from stored rows, and a PSA's records follow from the stored ones.
bool Approval::relies_on_stored_rows() const {
    return load_.counts.unchanged > 0 || load_.target.is_psa || may_have_read_partial_events(load_.target);
}

void Approval::require_rows_relied_on(const Job& job) const {
    if (has_lost_rows_since_load(load_.target, load_.ended_at) && relies_on_stored_rows()) {
        throw refusal(
            format("cannot approve {}, as rows have since left the table without history", load_.label()),
            "Load again.")
            .with_detail(kLostRowsDetail);
    }
    // Erasing a batch, unlike a person, starts a new generation: its rows are meant to be loaded again.
    // Any held change may have its values, if only from a reject that it retried.
    if (job.previous.progress.generation != load_.before.generation &&
        pg::catalog(
            "SELECT FROM loadguard.loads WHERE target_id = $1 AND load_id > $2 AND action = 'erase' LIMIT 1",
            {load_.target.id, load_.id}) > 0)
        throw refusal(format("cannot approve {}, as a batch has since been erased", load_.label()),
                      "Load again.");
}

void Approval::require_privileges_for_change() const {
    const AclMode keyed = ACL_UPDATE | (load_.counts.deleted > 0 ? ACL_DELETE : 0);
    require_privileges(load_.target.relation, ACL_INSERT | (load_.target.is_psa ? 0 : keyed));
}

void Approval::complete(const Job&, Engine& engine, Tally& tally) {
    engine.conclude(rows_);
    for (size_t i = 0; i + 1 < held_.warnings.size(); i += 2)
        tally.warnings.push_back(Error(ERRCODE_WARNING, held_.warnings[i]).with_hint(held_.warnings[i + 1]));
    tally.staged = load_.counts.staged;
    tally.unchanged += load_.counts.unchanged;
    tally.stale += load_.counts.stale;
    tally.rejected += load_.counts.rejected;
    tally.upsert_base = load_.counts.upsert_base;
    tally.delete_base = load_.counts.delete_base;
}

void Approval::conclude(const Job& job, Engine& engine, Tally& tally, TargetState& state) {
    move_state(tally, state);
    if (load_.mode == "full" && !has_lost_rows_since_load(job.target, load_.ended_at))
        dismiss_loss(job.target.id);
    if (!held_.source_digest || !job.target.consume_source) return;
    const std::optional<Error> warning =
        consume_held_rows(job, engine, load_.id, load_.mode == "full", *held_.source_digest);
    if (warning) tally.warnings.push_back(*warning);
}

void Approval::move_state(const Tally& tally, TargetState& state) const {
    Progress reached = held_.progress;
    reached.watermark = watermark_to_leave(load_, reached.watermark, tally);
    state.progress.move(load_.before, reached);
    state.supplied_columns = held_.supplied_columns;
    state.named_columns = held_.named_columns;
}

// The same source, against the same table, gives the same change.
class Repetition final : public Steering {
public:
    Repetition(PastLoad load, WithdrawnLoad withdrawn)
        : load_(std::move(load)), withdrawn_(std::move(withdrawn)) {}

    int64 steered_load() const override { return load_.named_id; }

    void prepare(Job& job, Engine& engine) override {
        // Another load may have applied while this one waited for its lock.
        if (!read_withdrawn(load_.id) || !has_same_options(job.target.id, load_.id)) throw changed();
        // After reset_bookmark, the source shows other rows.
        const Progress& now = job.previous.progress;
        if (!job.full && job.file == nullptr &&
            (now.bookmark_at != load_.before.bookmark_at || now.watermark != load_.before.watermark))
            throw changed();
        const std::string digest = digest_of_sources(job, engine);
        if (withdrawn_.digest == digest) return;
        if (!withdrawn_.bookmark_at || !can_find_rows_again(job) ||
            !differ_only_in_rows(withdrawn_.digest, digest) || !keep_to_rows_read(job))
            throw changed();
    }

    // After writes by hand it could do more than was reviewed. A reject may pass by now, and makes two
    // changes if it changes a key.
    void complete(const Job&, Engine&, Tally& tally) override {
        const int64 of_rejects = 2 * (load_.counts.rejected + tally.retried_upserts) + tally.retried_deletes;
        if (tally.inserted + tally.updated + tally.deleted > load_.changes() + of_rejects) throw changed();
    }

    void conclude(const Job& job, Engine& engine, Tally& tally, TargetState& state) override {
        // Any rows that have come since lie after these. A load of a file may not have moved it at all.
        if (withdrawn_.bookmark_at && state.progress.bookmark_at != job.previous.progress.bookmark_at)
            state.progress.bookmark_at = *withdrawn_.bookmark_at;
        if (job.rows_to_repeat == nullptr) return;
        state.progress.watermark = watermark_to_leave(load_, withdrawn_.watermark, tally);
        if (!job.consumes_source) return;
        if (const std::optional<Error> warning = consume_held_rows(job, engine, load_.id, false, ""))
            tally.warnings.push_back(*warning);
    }

    Request request() {
        Request request = steered_request(load_, Purpose::Load, *this);
        request.source = given_relation(withdrawn_.source);
        request.delete_source = given_relation(withdrawn_.delete_source);
        request.mode = withdrawn_.mode;
        // Forcing it would also make the deletes that it withheld.
        request.force = withdrawn_.force;
        request.forgets_positions = load_.action == "resync";
        request.effective_at = withdrawn_.effective_at;
        if (const std::optional<LoggedFile> file = file_of_load(load_.id))
            request.file = &file_.emplace(InputFile{read_withdrawn_file(load_.id), *file});
        return request;
    }

private:
    // For a live feed. False if the source no longer has them all.
    bool keep_to_rows_read(Job& job) {
        job.rows_to_repeat = &rows_read_.emplace(source_row_fields());
        read_source_rows(load_.id, *rows_read_);
        pg::RowStore found(job.source->fields());
        const bool has_all = Feed(job).find_rows_to_repeat(found);
        found.clear();
        return has_all;
    }

    Error changed() const {
        return refusal(
            format("the source or the target of {} has changed since", load_.label()),
            "Load again, and review that. If the source keeps changing, add the new columns first.");
    }

    Oid given_relation(const std::optional<std::string>& name) const {
        const Oid relation = name ? pg::find_relation(*name) : InvalidOid;
        if (name && relation == InvalidOid) throw changed();
        return relation;
    }

    PastLoad load_;
    WithdrawnLoad withdrawn_;
    std::optional<InputFile> file_;
    std::optional<pg::RowStore> rows_read_;
};

// Passes on the request that applies the change of a held load.
void with_approval(const PastLoad& load, Callback<void(Request)> use) {
    if (const std::optional<WithdrawnLoad> withdrawn = read_withdrawn(load.id)) {
        Repetition repetition(load, *withdrawn);
        return use(repetition.request());
    }
    Approval approval(load);
    Request request = steered_request(load, Purpose::Approve, approval);
    request.forgets_positions = load.action == "resync";
    const std::optional<HeldChange> held = read_held(load.id);
    if (held && held->replays_past) request.effective_at = held->instant;
    use(request);
}

}  // namespace

void inspect_approval(const PastLoad& load, Admission admission,
                      Callback<void(const Job&, const Counts&)> inspect) {
    with_approval(load, [&](Request request) {
        request.inspect = &inspect;
        LogEntry entry = new_entry(request, admission == Admission::OfCaller ? admit(request) : load.target);
        entry.load_id = load.id;
        const Outcome outcome = perform(request, entry);
        if (outcome.failure) throw Error(*outcome.failure);
    });
}

SQL_FUNCTION(loadguard_approve) {
    const int64 load_id = DatumGetInt64(pg::Arguments(fcinfo).required("load_id"));
    require_primary("approve a load");
    const PastLoad load = load_to_steer(load_id);
    if (!load.is_held()) {
        throw refusal(format("{} holds no change to approve: its status is {}", load.label(), load.status),
                      "Only an aborted load or a dry run can be approved.");
    }
    Datum result = 0;
    with_approval(load, [&](Request request) {
        request.waivers = waivers_for(load_id);
        result = load_for_sql(fcinfo, request);
    });
    return result;
}

}  // namespace loadguard
