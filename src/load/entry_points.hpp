// The two ways to run a load: inside the caller's transaction, or in transactions of its own.
#pragma once

#include "load/driver.hpp"

namespace loadguard {

// Warns of an aborted or failed load, and returns the result row.
Datum load_for_sql(FunctionCallInfo call_info, const Request& request);

// Commits a running log row, loads, and commits the outcome. `commit` must end the transaction and start the
// next. A cancel or misuse is logged as a failure, and then thrown.
Outcome load_and_commit(const Request& request, Action commit);

}  // namespace loadguard
