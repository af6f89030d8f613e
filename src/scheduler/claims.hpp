// How the queue's processes know of each other without shared memory of their own: by locks, which the
// server releases however a process ends.
#pragma once

#include "pg/error.hpp"
#include "pg/lock_kind.hpp"

namespace loadguard {

// Something that one process of this database holds across commits, until an abort or its exit.
class Claim {
public:
    static Claim dispatcher() { return {pg::kDispatcherLock, 0}; }
    static Claim purger() { return {pg::kPurgerLock, 0}; }
    // One of the loadguard.max_workers places.
    static Claim seat(int number) { return {pg::kSeatLock, number}; }
    static Claim job(int64 job_id) { return {pg::kJobLock, job_id}; }

    void take() const;
    bool try_take() const;
    void release() const;
    // By another process.
    bool is_taken() const;

private:
    Claim(pg::LockKind kind, int64 number) : kind_(kind), number_(static_cast<uint32>(number)) {}

    pg::LockKind kind_;
    uint32 number_;
};

// Says, until the transaction ends, that it may commit work for the dispatcher.
void announce_work();
// False if a transaction has announced work. Otherwise none can until this one ends.
bool hold_off_work();

}  // namespace loadguard
