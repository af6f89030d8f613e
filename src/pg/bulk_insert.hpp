// Running a plain INSERT ... SELECT as COPY would write it: a page of rows at a time.
#pragma once

#include "pg/error.hpp"

extern "C" {
#include "executor/execdesc.h"
}

namespace loadguard::pg {

// Whether a started statement is an INSERT, and nothing could tell that its rows were written in batches.
bool can_insert_in_bulk(const QueryDesc* execution);

// Takes the place of ExecutorRun(). Call inside a gate.
void insert_in_bulk(QueryDesc* execution);

}  // namespace loadguard::pg
