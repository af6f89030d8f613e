// Whether two of a PSA's records say the same.
#pragma once

#include "checksum/encoder.hpp"
#include "store/batch.hpp"

namespace loadguard {

class RecordContent {
public:
    RecordContent(const Job& job, Batch& batch)
        : job_(job),
          psa_(batch.psa),
          batch_(batch),
          compared_(batch.compared_columns(batch.supplied)),
          encoder_(job.desc.fields()) {}

    bool same_content(const Event& record, pg::Row other, bool other_is_delete);
    bool differs_only_in_added_columns(const Event& record, pg::Row stored);
    bool is_corrected_by(const Event& reject, const Event& accepted);
    // What loadguard.checksum() gives for the tracked attributes.
    Hash128 checksum_of(pg::Row record) { return encoder_.hash(psa_.tracked, record, 0); }

private:
    bool has_derived_checksum(pg::Row stored);

    const Job& job_;
    const PsaDesc& psa_;
    Batch& batch_;
    Positions compared_;
    RowEncoder encoder_;
    std::optional<std::vector<AddedColumn>> added_columns_;
};

}  // namespace loadguard
