// Starting background processes, and what each needs once it runs.
#pragma once

#include <memory>

#include "pg/scope.hpp"

extern "C" {
#include "postmaster/bgworker.h"
}

// Defines the function in which a background process starts, behind the entry gate.
#define PROCESS_MAIN(name)                           \
    static void name##_body();                       \
    extern "C" PGDLLEXPORT void name(Datum) {        \
        loadguard::pg::entry([] { name##_body(); }); \
    }                                                \
    static void name##_body()

namespace loadguard {

// What a new process is told.
struct Orders {
    Oid database = InvalidOid;
    Oid role = InvalidOid;  // InvalidOid for the bootstrap superuser
    int seat = 0;
    int64 job_id = 0;
    bool purges = false;
};

// Its backend_type is "pg_loadguard <kind>", and it starts in loadguard_<kind>_main.
BackgroundWorker describe_process(const char* kind, const Orders& orders, int restart_seconds);

class Process {
public:
    // Nothing if no slot is free.
    static std::optional<Process> start(const BackgroundWorker& description);
    bool has_ended() const;

private:
    explicit Process(BackgroundWorkerHandle* handle) : handle_(handle, pfree) {}
    std::shared_ptr<BackgroundWorkerHandle> handle_;
};

Error no_free_slot();

// Connects as ordered, and returns the orders.
Orders begin_process();
void override_setting(const char* name, const char* value);
void reload_settings_if_asked();
// For pg_stat_activity. Does not raise.
void show_activity(const char* activity);

// If the action throws, the transaction is left open, for abort_transaction() or the exit to end.
void in_transaction(Action action);
void abort_transaction();

// Whether the extension exists in this database. If so, it does until the transaction ends.
bool pin_extension();

// Returns early if the process is woken.
void nap(int64 milliseconds);
int64 milliseconds_since(TimestampTz instant);

// Naps that lengthen, for polling that is prompt at first and cheap later.
class Backoff {
public:
    explicit Backoff(int64 longest_ms) : longest_ms_(longest_ms) {}
    void pause() { nap(std::exchange(next_ms_, std::min(next_ms_ * 2, longest_ms_))); }

private:
    int64 longest_ms_;
    int64 next_ms_ = 2;
};

}  // namespace loadguard
