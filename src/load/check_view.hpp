// Reading the view of a check, once a load has written and before it commits.
#pragma once

#include "catalog/checks.hpp"
#include "model/job.hpp"

namespace loadguard {

// Throws if the view is gone, or a stranger has made another in its place.
Oid require_view(const Target& target, const Check& check);

// As the role, read-only, and as of the load's moment plus what it has written. Returns the number of rows.
int64 read_check(const Job& job, const Counts& counts, const Check& check, Oid role, pg::RowCallback visit);

}  // namespace loadguard
