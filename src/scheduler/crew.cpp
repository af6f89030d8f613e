#include "scheduler/crew.hpp"

#include "scheduler/claims.hpp"
#include "scheduler/settings.hpp"

extern "C" {
#include "storage/latch.h"
}

namespace loadguard {
namespace {

constexpr int kMostFalseStarts = 3;

void fail_if_still_queued(const QueuedJob& job, const Error& error) {
    const std::optional<QueuedJob> locked = lock_job(job, IfLocked::Skip);
    if (!locked) return;
    fail_job(*locked, error);
    // The jobs that waited for this one need not wait for the next poll too.
    SetLatch(MyLatch);
}

}  // namespace

void Crew::staff() {
    bury_ended();
    std::vector<int> seats = free_seats();
    if (seats.empty()) return;
    const bool is_anyone_working = count_of(seats) < max_workers() || !members_.empty();
    const std::vector<QueuedJob> ready = ready_jobs(max_workers());
    for (const QueuedJob& job : ready) {
        if (seats.empty() || is_assigned(job)) continue;
        if (!start_worker(job, seats.back())) {
            // A worker that runs will get to these jobs, or give up its slot.
            if (!is_anyone_working && members_.empty()) return wait_for_slot(ready);
            break;
        }
        seats.pop_back();
    }
    stalled_since_.reset();
}

// A worker that ends without having taken its job was refused a connection, for a reason that only it saw.
void Crew::bury_ended() {
    for (auto member = members_.begin(); member != members_.end();) {
        if (!member->second.process.has_ended()) {
            ++member;
            continue;
        }
        const QueuedJob job = member->second.first_job;
        member = members_.erase(member);
        if (!is_still_queued(job)) {
            false_starts_.erase(job.id);
        } else if (++false_starts_[job.id] >= kMostFalseStarts) {
            fail_if_still_queued(job, Error(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION,
                                            format("a worker could not start as role \"{}\"", job.role))
                                          .with_hint("The server log says why."));
        }
    }
}

// The workers of an earlier dispatcher may still be in theirs.
std::vector<int> Crew::free_seats() const {
    std::vector<int> seats;
    for (int seat = max_workers() - 1; seat >= 0; seat--) {
        if (members_.count(seat) == 0 && !Claim::seat(seat).is_taken()) seats.push_back(seat);
    }
    return seats;
}

bool Crew::is_assigned(const QueuedJob& job) const {
    return any_of(members_, [&](const auto& member) { return member.second.first_job.id == job.id; });
}

bool Crew::start_worker(const QueuedJob& job, int seat) {
    Orders orders{MyDatabaseId, InvalidOid, seat, job.id};
    if (const std::optional<Error> refusal = pg::attempt([&] { orders.role = require_login(job.role); })) {
        fail_if_still_queued(job, *refusal);
        return true;
    }
    BackgroundWorker description = describe_process("worker", orders, BGW_NEVER_RESTART);
    description.bgw_notify_pid = MyProcPid;
    const std::optional<Process> process = Process::start(description);
    if (!process) return false;
    members_.emplace(seat, Member{*process, job});
    has_served_a_batch_ |= !job.is_scheduled;
    return true;
}

// Not for ever: the slots may all be held by dispatchers, each waiting for another to go.
void Crew::wait_for_slot(const std::vector<QueuedJob>& ready) {
    if (!stalled_since_) stalled_since_ = GetCurrentTimestamp();
    if (milliseconds_since(*stalled_since_) < slot_timeout_ms()) {
        for (const QueuedJob& job : ready) explain_delay(job, "waiting: " + no_free_slot().summary());
        return;
    }
    for (const QueuedJob& job : queued_jobs()) fail_if_still_queued(job, no_free_slot());
    stalled_since_.reset();
}

}  // namespace loadguard
