// Keeping which rows a held load read from a consumed source, and consuming those when it is approved.
#pragma once

#include "model/job.hpp"
#include "source/consume.hpp"
#include "source/row_matcher.hpp"

namespace loadguard {

// Returns the digest of those that are not shared.
Digest keep_rows_read(const Job& job, const ConsumedSource& source);

// Consumes those that are still there; but for a full load, only if the source has them all and no others.
// Returns nothing, and does nothing, if the load kept none.
std::optional<Unmatched> consume_kept_rows(const Job& job, const ConsumedSource& source, int64 held_load,
                                           bool was_full);

}  // namespace loadguard
