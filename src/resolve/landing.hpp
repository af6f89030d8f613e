// Finding the records that a landing adds to its PSA.
#pragma once

#include <memory>

#include "resolve/key_changes.hpp"
#include "store/batch.hpp"
#include "table/table_reader.hpp"

namespace loadguard {

// False if the filter dropped a record that it should not have. The landing must then be compared into a new
// batch, without it.
bool compare_landing(const Job& job, TableReader& table, Batch& batch, const WithheldDeletes& withheld,
                     bool may_filter);

}  // namespace loadguard
