// Running a plain INSERT ... SELECT as COPY would write it: a page of rows at a time.
#pragma once

#include "pg/error.hpp"

extern "C" {
#include "executor/execdesc.h"
}

namespace loadguard::pg {

// Whether a started statement is an INSERT, and nothing could tell that its rows were written in batches.
bool can_insert_in_bulk(const QueryDesc* execution);

// The action calls ExecutorRun() as for any statement. Only the plan's top node is replaced, so that
// extensions which hook the executor, such as pgaudit and pg_stat_statements, see it all.
void inserting_in_bulk(QueryDesc* execution, Action run);

}  // namespace loadguard::pg
