// Writing a batch's records to the PSA.
#pragma once

#include "store/batch.hpp"

namespace loadguard {

Positions written_columns(const Batch& batch);

// Runs as the caller. A record that a trigger skips counts as unchanged.
void append_records(const Job& job, Batch& batch);

}  // namespace loadguard
