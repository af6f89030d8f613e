// A batch of records that were placed in time beforehand, and only need checking again.
#pragma once

#include <memory>

#include "psa/batch.hpp"
#include "shape/table_reader.hpp"

namespace loadguard {

std::unique_ptr<Batch> batch_of_prepared(const Job& job, const PsaShape& psa, TableReader& table);

}  // namespace loadguard
