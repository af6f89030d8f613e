// The one way in which every load runs: stage, check, apply, log.
#pragma once

#include "load/request.hpp"

namespace loadguard {

struct Outcome {
    LogEntry entry;
    std::optional<Error> failure;

    // What to tell the caller of an aborted or failed load.
    std::optional<Error> problem() const;
};

// The entry of a load that is about to start, without a load_id.
LogEntry new_entry(const Request& request, const Target& target);

// Runs the load in the current transaction, and logs it. An entry without a load_id gets one.
// Throws only for misuse, a cancel or a serialization failure, and has then logged nothing.
Outcome perform(const Request& request, LogEntry entry);

Outcome log_failure(LogEntry entry, const Error& error);

// lock_target(), after waiting for a transaction that has altered the table or truncated its staging table.
// That one is likely to register or load next, and would deadlock with a load that held the lock while it
// waited.
void lock_for_load(Oid relation);
void unlock_for_load(Oid relation);

}  // namespace loadguard
