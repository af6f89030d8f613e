// Writing rows that users write too: staged rows, and open rejects.
//
// A transaction that has locked such a row may be about to load, and so wait for the turn that this load
// holds. The load therefore waits only briefly. Then the driver gives up the turn, waits for that
// transaction, and starts again.
#pragma once

#include "model/job.hpp"

namespace loadguard {

void yielding(const Job& job, Oid table, Action write);

}  // namespace loadguard
