// The two ways to run a load: inside the caller's transaction, or in transactions of its own.
#pragma once

#include "load/driver.hpp"
#include "pg/function.hpp"

namespace loadguard {

// Warns of an aborted or failed load, and returns the result row.
Datum load_for_sql(FunctionCallInfo call_info, const Request& request);

// Commits a running log row, loads, and commits the outcome. `commit` must end the transaction and start the
// next. A cancel or misuse is logged as a failure, and then thrown.
Outcome load_and_commit(const Request& request, Action commit);

// The same for a procedure, which raises if a load aborts or fails. It takes each watched file in turn.
void run_for_sql(FunctionCallInfo call_info, const char* procedure, const char* function,
                 const Request& request);

// The arguments that loads of relations and of files share.
Request common_request(const pg::Arguments& arguments);

}  // namespace loadguard
