// Proposing records that were placed in time beforehand, and only need checking again.
#pragma once

#include <memory>

#include "store/batch.hpp"
#include "table/table_reader.hpp"

namespace loadguard {

void propose_prepared(const Job& job, TableReader& table, Batch& batch);

}  // namespace loadguard
