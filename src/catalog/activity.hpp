// Telling whoever watches how far the load in hand has come.
#pragma once

#include "pg/util.hpp"

namespace loadguard {

struct Activity {
    int64 load_id = 0;
    Oid target = InvalidOid;
    const char* phase = nullptr;  // nullptr when no load is running
    int64 rows_done = 0;          // in this phase
};

// The watcher is called at every change, so it must be quick, and must not raise.
void watch_activity(void (*watcher)(const Activity&));

// Runs one phase of a load.
void in_phase(int64 load_id, Oid target, const char* phase, Action action);
void count_rows_done(int64 rows);

}  // namespace loadguard
