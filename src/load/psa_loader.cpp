#include "load/psa_loader.hpp"

#include "catalog/artefacts.hpp"
#include "resolve/landing.hpp"
#include "resolve/prepared_records.hpp"
#include "resolve/timeline.hpp"
#include "store/append.hpp"
#include "store/control_values.hpp"

namespace loadguard {
namespace {

class PsaLoader final : public Loader {
public:
    explicit PsaLoader(const Job& job)
        : job_(job),
          psa_(job.target, job.desc),
          timeline_(require_timeline(job.target, psa_)),
          table_(job.desc, timeline_, job.snapshot) {}

    void propose() override;
    // Each record was checked as it took its place, because a rejected one is no predecessor to the next.
    void validate() override {}
    bool apply() override;
    void hold() override;
    Tally tally() override;

private:
    void number_across_keys();
    void close_keyless_rejects();

    const Job& job_;
    PsaDesc psa_;
    Key timeline_;
    TableReader table_;
    std::unique_ptr<Batch> batch_;
};

void PsaLoader::propose() {
    require_appendable(psa_, job_.triggers);
    const auto new_batch = [&]() -> Batch& {
        const ColumnSet written = batch_ ? batch_->written : ColumnSet();
        batch_ = std::make_unique<Batch>(job_, psa_, timeline_);
        batch_->written.add_all(written);
        return *batch_;
    };
    if (job_.prepared != nullptr) {
        propose_prepared(job_, table_, new_batch());
    } else {
        WithheldDeletes withheld;
        for (bool may_filter = true;
             !compare_landing(job_, table_, new_batch(), withheld, std::exchange(may_filter, false)) ||
             withheld.revise(job_, batch_->rejects);)
            batch_->tombstones.close();
    }
    batch_->tombstones.close();
    table_.close();
    const bool derives_both = job_.source != nullptr && !batch_->supplied.has(psa_.timestamp) &&
                              !batch_->supplied.has(psa_.record_id);
    if (derives_both && !batch_->sequence.empty() && !batch_->appended.empty()) number_across_keys();
}

// The ids so far count within each key. With a timestamp that is all its own, the load can number the whole
// batch. A reject takes a number too, which leaves room for its retry.
void PsaLoader::number_across_keys() {
    pg::RowStore& appended = batch_->appended;
    Positions order = batch_->sequence;
    order.push_back(psa_.record_id);
    pg::RowSorter sorter(appended.description(), psa_.sort_keys(order), pg::MemoryUse::Sort);
    appended.for_each([&](pg::Row record) { sorter.add(record); });
    appended.clear();
    const int is_new = batch_->feed.width();
    const pg::Row gap = pg::Row::allocate(appended.description()->natts);
    batch_->rejects.for_each([&](pg::Row reject) {
        gap.take_all(reject, job_.desc.width());
        if (!gap.nulls[order[0]]) sorter.add(gap);
    });
    int64 id = 0;
    const Datum now = inscription_time(job_, psa_, job_.instant);
    sorter.drain([&](pg::Row record) {
        id++;
        if (record.nulls[is_new]) return;
        if (record.values[psa_.timestamp] == now)
            record.set(psa_.record_id, counter_datum(job_.desc.columns[psa_.record_id], id));
        appended.add(record);
    });
}

// Without the key, nothing can record that this snapshot lacked it. A retry would then make the key live
// although it has gone.
void PsaLoader::close_keyless_rejects() {
    if (!batch_->speaks_for_all_keys) return;
    const Scope* scope = batch_->scope ? &*batch_->scope : nullptr;
    batch_->rejects.earlier().close_where(
        format("num_nulls({}) > 0 AND {}", artefact_column_list(Artefact::Reject, job_.desc, psa_.key, "t."),
               scope != nullptr ? scope->condition(Artefact::Reject) : "true"),
        scope != nullptr ? &scope->values() : nullptr);
}

bool PsaLoader::apply() {
    append_records(job_, *batch_);
    batch_->tombstones.write();
    batch_->rejects.write();
    close_keyless_rejects();
    if (job_.purpose == Purpose::Load && batch_->rejects.count() == 0 &&
        batch_->rejects.earlier().were_none())
        forget_dropped_records(job_.target);
    return true;
}

void PsaLoader::hold() {
    EventWriter upserts(job_, Artefact::Upsert), deletes(job_, Artefact::Delete);
    // A record does not say whether it is half of a key change.
    const bool may_change_keys = job_.target.can_change_keys() && !job_.full && batch_->tally.deleted > 0;
    batch_->appended.for_each([&](pg::Row record) {
        const pg::Row own = record.from(batch_->feed.width());
        Event held{record, {Origin::Kind::Source}, own.as_bool(1) ? EventKind::Delete : EventKind::Upsert};
        if (may_change_keys) held.hides = Hides::OldKey;
        (held.is_delete() ? deletes : upserts).add(held, own.as_bool(0));
    });
    upserts.write(true);
    deletes.write(true);
    batch_->tombstones.hold();
    batch_->rejects.write_for_reading();
    close_keyless_rejects();
}

Tally PsaLoader::tally() {
    Tally tally = batch_->tally;
    tally.rejected = batch_->rejects.count();
    tally.rejected_source_rows = batch_->rejects.count_from_source();
    tally.target_rows = tally.rows_before + tally.inserted + tally.updated + tally.deleted;
    tally.written_columns = written_columns(*batch_);
    batch_->feed.report(tally);
    if (job_.prepared == nullptr) tally.named_columns = batch_->own.named_ids();
    if (tally.supplied_columns) {
        const Positions own = batch_->own.positions();
        tally.supplied_columns->clear();
        for (const int column : batch_->feed.supplied()) {
            if (!contains(own, column)) tally.supplied_columns->push_back(job_.desc.columns[column].name);
        }
    }
    if (batch_->newest) tally.newest_record = batch_->newest->text();
    return tally;
}

}  // namespace

Key require_timeline(const Target& target, const PsaDesc& psa) {
    if (const std::optional<Key> timeline = find_timeline(psa)) return *timeline;
    throw Error(ERRCODE_INVALID_TABLE_DEFINITION,
                format("{} has no unique index on ({})", psa.desc.name, timeline_columns_sql(psa)))
        .with_hint(format("Make it again with {}.", target.register_call("")));
}

std::unique_ptr<Loader> make_psa_loader(const Job& job) { return std::make_unique<PsaLoader>(job); }

}  // namespace loadguard
