#include "resolve/prepared_records.hpp"

#include "resolve/row_count.hpp"
#include "validate/row_checker.hpp"

namespace loadguard {

void propose_prepared(const Job& job, TableReader& table, Batch& batch) {
    Tally& tally = batch.tally;
    tally.rows_before = known_row_count(table, job.previous);
    RowChecker checker(job.desc, table, batch.written);
    const int width = job.desc.width();
    const pg::Row record = pg::Row::allocate(batch.appended.description()->natts);
    job.prepared->for_each([&](Event event, PreparedChange::Effect effect) {
        if (effect == PreparedChange::kRemember) return batch.tombstones.replace(event);
        tally.staged++;
        record.take_all(event.row, width);
        event.row = record;
        record.set_int64(batch.psa.inserted_at, job.instant);
        record.set_int64(batch.psa.load_id, job.load_id);
        if (const std::optional<Violation> violation = checker.check_safely(record, &batch.written))
            return batch.rejects.add(event, *violation);
        record.set(width, BoolGetDatum(effect == PreparedChange::kInsert));
        record.set(width + 1, BoolGetDatum(event.is_delete()));
        batch.appended.add(record);
        (event.is_delete()                   ? tally.deleted
         : effect == PreparedChange::kInsert ? tally.inserted
                                             : tally.updated)++;
    });
}

}  // namespace loadguard
