// The workers that a dispatcher has started.
#pragma once

#include <map>

#include "scheduler/process.hpp"
#include "scheduler/queue.hpp"

namespace loadguard {

class Crew {
public:
    // Starts workers for the jobs that are ready, and fails the jobs for which none can be started.
    void staff();
    // One that was not queued by load_every.
    bool has_served_a_batch() const { return has_served_a_batch_; }

private:
    struct Member {
        Process process;
        QueuedJob first_job;
    };

    void bury_ended();
    std::vector<int> free_seats() const;
    bool is_assigned(const QueuedJob& job) const;
    // False if no slot is free.
    bool start_worker(const QueuedJob& job, int seat);
    void wait_for_slot(const std::vector<QueuedJob>& ready);

    std::map<int, Member> members_;      // by seat
    std::map<int64, int> false_starts_;  // by job
    std::optional<TimestampTz> stalled_since_;
    bool has_served_a_batch_ = false;
};

}  // namespace loadguard
