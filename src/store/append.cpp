#include "store/append.hpp"

#include "catalog/guard.hpp"
#include "store/deferred.hpp"

namespace loadguard {
namespace {

int64 insert_where(const Job& job, Batch& batch, const char* condition) {
    // Readers find the records of a large load as fast by scanning.
    constexpr int64 kMostTraced = 50000;
    pg::Query insert(format("{} WHERE {}{}", job.desc.insert_sql(written_columns(batch), "records"),
                            condition, batch.appended.size() <= kMostTraced ? " RETURNING ctid" : ""));
    return insert.with("records", batch.appended).under(pg::take_snapshot()).for_each([&](pg::Row row) {
        batch.tally.written_rows.note_insert(row.as_tid(0));
    });
}

// An insert cannot say which of its rows were skipped, so each count gets a statement of its own.
void insert_by_kind(const Job& job, Batch& batch) {
    Tally& tally = batch.tally;
    const auto insert_kind = [&](int64& count, const char* condition) {
        if (count == 0) return;
        const int64 written = insert_where(job, batch, condition);
        tally.unchanged += std::exchange(count, written) - written;
    };
    insert_kind(tally.inserted, "_lg_is_new AND NOT _lg_is_delete");
    insert_kind(tally.updated, "NOT _lg_is_new AND NOT _lg_is_delete");
    insert_kind(tally.deleted, "_lg_is_delete");
}

}  // namespace

Positions written_columns(const Batch& batch) {
    const PsaDesc& psa = batch.psa;
    ColumnSet written = batch.written;
    written.add_all(
        ColumnSet({psa.timestamp, psa.record_id, psa.indicator, psa.checksum, psa.inserted_at, psa.load_id}));
    return written.positions();
}

void append_records(const Job& job, Batch& batch) {
    if (batch.appended.empty()) return;
    const auto insert = [&] {
        if (job.triggers.before_row) return insert_by_kind(job, batch);
        insert_where(job, batch, "true");
    };
    const std::optional<Error> error = pg::attempt(
        [&] { pg::with_scratch([&] { checking_deferred(job, [&] { writing_to(job.desc.id, insert); }); }); });
    if (!error) return;
    // The load has found the position free, so somebody else has taken it since.
    throw error->sqlstate == ERRCODE_UNIQUE_VIOLATION && !job.excludes_writers ? concurrent_write(job.desc)
                                                                               : Error(*error);
}

}  // namespace loadguard
