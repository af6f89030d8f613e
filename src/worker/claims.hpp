// How the queue's processes know of each other without shared memory of their own: by locks, which the
// server releases however a process ends.
#pragma once

#include "pg/error.hpp"

namespace loadguard {

// Something that one process of this database holds across commits, until an abort or its exit.
class Claim {
public:
    static Claim dispatcher() { return {Kind::Dispatcher, 0}; }
    static Claim purger() { return {Kind::Purger, 0}; }
    // One of the loadguard.max_workers places.
    static Claim seat(int number) { return {Kind::Seat, number}; }
    static Claim job(int64 job_id) { return {Kind::Job, job_id}; }

    void take() const;
    bool try_take() const;
    void release() const;
    // By another process.
    bool is_taken() const;

private:
    enum class Kind : uint16 { Dispatcher = 0x4C61, Purger, Seat, Job };
    Claim(Kind kind, int64 number) : kind_(kind), number_(static_cast<uint32>(number)) {}

    Kind kind_;
    uint32 number_;
};

// Says, until the transaction ends, that it may commit work for the dispatcher.
void announce_work();
// False if a transaction has announced work. Otherwise none can until this one ends.
bool hold_off_work();

}  // namespace loadguard
