// Finding the records that a landing adds to its PSA.
#pragma once

#include <memory>

#include "psa/batch.hpp"
#include "shape/table_reader.hpp"

namespace loadguard {

std::unique_ptr<Batch> compare_landing(const Job& job, const PsaShape& psa, TableReader& table);

}  // namespace loadguard
