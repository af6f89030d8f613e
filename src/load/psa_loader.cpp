#include "load/psa_loader.hpp"

#include "resolve/landing.hpp"
#include "resolve/prepared_records.hpp"
#include "resolve/timeline.hpp"
#include "store/append.hpp"
#include "store/artefact_rows.hpp"
#include "store/control_values.hpp"

namespace loadguard {
namespace {

Key require_timeline(const Target& target, const PsaDesc& psa) {
    if (const std::optional<Key> timeline = find_timeline(psa)) return *timeline;
    throw Error(ERRCODE_INVALID_TABLE_DEFINITION,
                format("{} has no unique index on ({})", psa.desc.name, timeline_columns_sql(psa)))
        .with_hint(format("Make it again with {}.", target.register_call("")));
}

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

    const Job& job_;
    PsaDesc psa_;
    Key timeline_;
    TableReader table_;
    std::unique_ptr<Batch> batch_;
};

void PsaLoader::propose() {
    require_appendable(psa_, job_.triggers);
    batch_ = job_.prepared != nullptr ? batch_of_prepared(job_, psa_, table_)
                                      : compare_landing(job_, psa_, table_);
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

bool PsaLoader::apply() {
    append_records(job_, *batch_);
    batch_->rejects.write();
    return true;
}

void PsaLoader::hold() {
    const int is_delete = batch_->feed.width() + 1;
    pg::RowStore upserts(batch_->appended.description());
    pg::RowStore deletes(batch_->appended.description());
    batch_->appended.for_each(
        [&](pg::Row record) { (record.as_bool(is_delete) ? deletes : upserts).add(record); });
    insert_into_artefact(job_, Artefact::Upsert, upserts, {{"load_id", "$1"}, {"is_new_row", "_lg_is_new"}});
    insert_into_artefact(job_, Artefact::Delete, deletes, {{"load_id", "$1"}});
    batch_->rejects.write_for_reading();
}

Tally PsaLoader::tally() {
    Tally tally = batch_->tally;
    tally.rejected = batch_->rejects.count();
    tally.rejected_source_rows = batch_->rejects.count_from_source();
    tally.target_rows = tally.rows_before + tally.inserted + tally.updated + tally.deleted;
    tally.written_columns = written_columns(*batch_);
    batch_->feed.report(tally);
    if (batch_->newest) tally.newest_record = batch_->newest->text();
    return tally;
}

}  // namespace

std::unique_ptr<Loader> make_psa_loader(const Job& job) { return std::make_unique<PsaLoader>(job); }

}  // namespace loadguard
