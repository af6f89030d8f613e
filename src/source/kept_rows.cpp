#include "source/kept_rows.hpp"

#include "catalog/held.hpp"
#include "model/yielding.hpp"

extern "C" {
#include "utils/fmgrprotos.h"
}

namespace loadguard {

Digest keep_rows_read(const Job& job, const ConsumedSource& source) {
    pg::RowStore rows(source_row_fields());
    Digest digest;
    source.for_each(job.snapshot, ConsumedSource::Checksums::With, [&](const ConsumedRow& row) {
        rows.add({row.checksum, BoolGetDatum(row.is_shared)});
        if (row.is_shared) return;
        const Datum hash = pg::call([&] { return DirectFunctionCall2(uuid_hash_extended, row.checksum, 0); });
        digest.add({1, DatumGetInt64(hash) & Digest::kModulus});
    });
    job.catalog.write_source_rows(job.load_id, rows);
    return digest;
}

std::optional<Unmatched> consume_kept_rows(const Job& job, const ConsumedSource& source, int64 held_load,
                                           bool was_full) {
    pg::RowStore kept(source_row_fields());
    if (!job.catalog.read_source_rows(held_load, kept)) return std::nullopt;
    RowMatcher matcher(kept);
    source.for_each(job.snapshot, ConsumedSource::Checksums::With,
                    [&](const ConsumedRow& row) { matcher.offer(row); });
    Unmatched unmatched;
    const RowVersions rows([&](RowVersions::Add add) { unmatched = matcher.match(add); });
    // What stayed of another extract would be taken for all of it.
    if (was_full && unmatched.any()) return unmatched;
    const bool is_all = source.is_whole() && unmatched.arrived == 0;
    yielding(job, source.table(),
             [&] { consume_rows(job.target, source.table(), job.snapshot, is_all ? nullptr : &rows); });
    return unmatched;
}

}  // namespace loadguard
