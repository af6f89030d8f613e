#include "resolve/record_content.hpp"

extern "C" {
#include "utils/uuid.h"
}

namespace loadguard {

bool RecordContent::same_content(const Event& record, pg::Row other, bool other_is_delete) {
    if (record.is_delete() != other_is_delete) return false;
    const ColumnSet& given = record.carried ? *record.carried : batch_.supplied;
    if (given.has(psa_.checksum) && !record.row.nulls[psa_.checksum] && !other.nulls[psa_.checksum]) {
        if (encoder_.same_value(psa_.checksum, record.row, other)) return true;
        if (!has_derived_checksum(other)) return false;
    }
    return encoder_.same_values(record.carried ? batch_.compared_columns(given) : compared_, record.row,
                                other);
}

// Then the landing has only since begun to supply checksums, and they cannot be compared with this one.
bool RecordContent::has_derived_checksum(pg::Row stored) {
    if (job_.desc.columns[psa_.checksum].base_type != UUIDOID) return false;
    const Datum derived = uuid_datum(checksum_of(stored));
    return memcmp(DatumGetPointer(derived), DatumGetPointer(stored.values[psa_.checksum]), UUID_LEN) == 0;
}

// A landing that is read again may have filled in a column that the PSA did not have when it stored the
// record.
bool RecordContent::differs_only_in_added_columns(const Event& record, pg::Row stored) {
    if (!added_columns_) added_columns_ = job_.catalog.added_columns(job_.target.id);
    const ColumnSet& given = record.carried ? *record.carried : batch_.supplied;
    const TimestampTz stored_at = stored.optional_int64(psa_.inserted_at).value_or(DT_NOBEGIN);
    ColumnSet known;
    bool lacked_any = false;
    for (const int column : batch_.compared_columns(given)) {
        const bool is_added = any_of(*added_columns_, [&](const AddedColumn& added) {
            return added.name == job_.desc.columns[column].name && added.added_at > stored_at;
        });
        is_added ? void(lacked_any = true) : known.add(column);
    }
    return lacked_any &&
           same_content({record.row, record.origin, record.kind, record.arrived_at, std::nullopt, known},
                        stored, is_delete_record(psa_, stored));
}

// The same, but for the values that were missing or did not convert.
bool RecordContent::is_corrected_by(const Event& reject, const Event& accepted) {
    const bool was_incomplete = batch_.rejects.earlier().reason(reject.origin) <= Reason::Existence;
    if (!was_incomplete) return same_content(reject, accepted.row, accepted.is_delete());
    return all_of(compared_, [&](int column) {
        return reject.row.nulls[column] || encoder_.same_value(column, reject.row, accepted.row);
    });
}

}  // namespace loadguard
