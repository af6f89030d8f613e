#include "resolve/prepared_rows.hpp"

#include "resolve/row_count.hpp"
#include "resolve/settler.hpp"
#include "store/history.hpp"

namespace loadguard {

std::unique_ptr<Proposal> propose_prepared(const Job& job, TableReader& table) {
    auto proposal = std::make_unique<Proposal>(job);
    Tally& tally = proposal->tally;
    tally.upsert_base = tally.delete_base = tally.rows_before = known_row_count(table, job.previous);

    Settler settler(job, *proposal);
    RowEncoder encoder(job.desc.fields());
    const Positions delete_order = remembered_delete_order(job, proposal->feed);
    job.prepared->rows.for_each([&](pg::Row row) {
        const int32 kind = DatumGetInt32(row.values[job.desc.width()]);
        const bool is_delete = kind == PreparedChange::kDelete || kind == PreparedChange::kFlaggedDelete;
        const std::optional<StoredRow> stored = table.find(row);
        const Origin origin{Origin::Kind::Source, tally.staged++};
        // Only a flagged delete has a place in the order other than the stored row's.
        if (kind != PreparedChange::kDelete ||
            (stored && !encoder.same_values(delete_order, row, stored->row))) {
            settler.propose({row, origin, is_delete}, stored ? &*stored : nullptr);
        } else if (stored) {
            settler.propose_delete(*stored, {Origin::Kind::Absence});
        }
    });
    return proposal;
}

}  // namespace loadguard
