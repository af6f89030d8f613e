// Finding the records that a landing adds to its PSA.
#pragma once

#include <memory>

#include "store/batch.hpp"
#include "table/table_reader.hpp"

namespace loadguard {

std::unique_ptr<Batch> compare_landing(const Job& job, const PsaDesc& psa, TableReader& table);

}  // namespace loadguard
