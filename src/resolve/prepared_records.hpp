// A batch of records that were placed in time beforehand, and only need checking again.
#pragma once

#include <memory>

#include "store/batch.hpp"
#include "table/table_reader.hpp"

namespace loadguard {

std::unique_ptr<Batch> batch_of_prepared(const Job& job, const PsaDesc& psa, TableReader& table);

}  // namespace loadguard
