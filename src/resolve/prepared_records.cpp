#include "resolve/prepared_records.hpp"

#include "resolve/row_count.hpp"
#include "validate/row_checker.hpp"

namespace loadguard {

std::unique_ptr<Batch> batch_of_prepared(const Job& job, const PsaDesc& psa, TableReader& table) {
    auto batch = std::make_unique<Batch>(job, psa);
    Tally& tally = batch->tally;
    tally.rows_before = known_row_count(table, job.previous);

    RowChecker checker(job.desc, table, batch->written);
    const int width = job.desc.width();
    const pg::Row record = pg::Row::allocate(batch->appended.description()->natts);
    job.prepared->rows.for_each([&](pg::Row row) {
        const int32 kind = DatumGetInt32(row.values[width]);
        const bool is_delete = kind != PreparedChange::kInsert && kind != PreparedChange::kUpdate;
        const Origin origin{Origin::Kind::Source, tally.staged++};
        record.take_all(row, width);
        record.set_int64(psa.inserted_at, job.instant);
        record.set_int64(psa.load_id, job.load_id);
        if (const std::optional<Violation> violation = checker.check_safely(record, &batch->written))
            return batch->rejects.add({record, origin, is_delete, *violation});
        record.set(width, BoolGetDatum(kind == PreparedChange::kInsert));
        record.set(width + 1, BoolGetDatum(is_delete));
        batch->appended.add(record);
        (is_delete ? tally.deleted : kind == PreparedChange::kInsert ? tally.inserted : tally.updated)++;
    });
    return batch;
}

}  // namespace loadguard
