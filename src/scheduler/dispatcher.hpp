// The dispatcher: one process per database, for as long as its queue holds work. It starts and watches the
// workers, and loads nothing itself.
#pragma once

#include "scheduler/process.hpp"

namespace loadguard {

std::optional<Process> start_dispatcher(Oid database, bool purges);

// Starts this database's dispatcher unless it runs. False if no slot is free.
bool revive_dispatcher();

// The same, and it will stay to see what the current transaction commits.
bool summon_dispatcher();

}  // namespace loadguard
