#include "model/yielding.hpp"

extern "C" {
#include "storage/proc.h"
}

namespace loadguard {

void yielding(const Job& job, Oid table, Action write) {
    // Before the server would look for the deadlock, and fail one of the two.
    const int patience = std::max(DeadlockTimeout / 2, 1);
    if (job.attempt == nullptr || !job.attempt->may_yield || (LockTimeout > 0 && LockTimeout <= patience))
        return write();
    try {
        pg::with_settings({{"lock_timeout", std::to_string(patience).c_str()}}, write);
    } catch (const Error& error) {
        if (error.sqlstate == ERRCODE_LOCK_NOT_AVAILABLE) job.attempt->blocked_in = table;
        throw;
    }
}

}  // namespace loadguard
