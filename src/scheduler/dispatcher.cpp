#include "scheduler/dispatcher.hpp"

#include "scheduler/claims.hpp"
#include "scheduler/crew.hpp"
#include "scheduler/launcher.hpp"
#include "scheduler/purge.hpp"
#include "scheduler/schedule.hpp"

extern "C" {
#include "storage/ipc.h"
}

namespace loadguard {
namespace {

constexpr int kRestartSeconds = 1;
constexpr int kMostAttempts = 3;
constexpr int64 kLongestPauseMs = 200;
constexpr int64 kStartupMs = 1000;
// A busy dispatcher notices a new load_every within this time.
constexpr int64 kScheduleCheckUs = 2 * USECS_PER_SEC;

// The postmaster restarts a dispatcher that exits with an error, also after a crash, so no queue is left
// unattended. But one that cannot connect or cannot work would be restarted for ever.
bool deserves_restart = false;

void exit_for_good_unless_deserving(int code, Datum) {
    if (code != 0 && !deserves_restart) proc_exit(0);
}

// The load's transaction has rolled back, as it would have ended the job too.
void recover_orphan(const QueuedJob& job) {
    if (job.is_cancelled) return fail_job(job, batch_was_cancelled(job.batch_id));
    if (job.attempts >= kMostAttempts) {
        return fail_job(job, Error(ERRCODE_CRASH_SHUTDOWN,
                                   format("the load was interrupted {} times, by a crash or a terminated "
                                          "process, and changed nothing",
                                          job.attempts))
                                 .with_hint("The server log says why."));
    }
    fail_interrupted_loads(job.target_id);
    requeue_job(job, "interrupted, and waiting to run again");
}

void supervise_running_jobs() {
    for (const QueuedJob& seen : running_jobs()) {
        if (!seen.is_cancelled && Claim::job(seen.id).is_taken()) continue;
        // While the row is locked the worker cannot move on, so a signal reaches this job and no other.
        const std::optional<QueuedJob> job = lock_job(seen, IfLocked::Skip);
        if (!job) continue;
        if (Claim::job(job->id).is_taken()) {
            kill(job->pid, SIGINT);
        } else {
            recover_orphan(*job);
        }
    }
}

class Dispatcher {
public:
    void run();
    bool has_run_a_batch() const { return crew_.has_served_a_batch(); }

private:
    void attend();
    bool resign();
    void follow_schedule();

    Crew crew_;
    std::optional<TimestampTz> next_due_;
    TimestampTz next_schedule_check_ = DT_NOBEGIN;
};

void Dispatcher::run() {
    show_activity("dispatching queued loads");
    Backoff backoff(kLongestPauseMs);
    for (;; backoff.pause()) {
        reload_settings_if_asked();
        bool is_idle = true;
        in_transaction([&] {
            if (!pin_extension()) return;
            attend();
            is_idle = !has_unfinished_jobs();
        });
        if (is_idle) in_transaction([&] { is_idle = resign(); });
        if (is_idle) break;
    }
    if (next_due_) request_visit(*next_due_);
}

void Dispatcher::attend() {
    supervise_running_jobs();
    crew_.staff();
    if (GetCurrentTimestamp() >= next_schedule_check_) follow_schedule();
}

// A transaction that queues work either is seen here, or finds afterwards that there is no dispatcher.
bool Dispatcher::resign() {
    if (!hold_off_work()) return false;
    if (pin_extension()) {
        follow_schedule();
        if (has_unfinished_jobs()) return false;
    }
    Claim::dispatcher().release();
    return true;
}

void Dispatcher::follow_schedule() {
    next_due_ = has_launcher() ? queue_due_loads() : std::nullopt;
    next_schedule_check_ = std::min(next_due_.value_or(DT_NOEND), GetCurrentTimestamp() + kScheduleCheckUs);
}

// Returns whether a batch that somebody queued has run.
bool dispatch() {
    Dispatcher dispatcher;
    deserves_restart = true;
    try {
        dispatcher.run();
    } catch (const Error& error) {
        deserves_restart = error.is_cancel();
        throw;
    }
    deserves_restart = false;
    return dispatcher.has_run_a_batch();
}

}  // namespace

std::optional<Process> start_dispatcher(Oid database, bool purges) {
    Orders orders;
    orders.database = database;
    orders.purges = purges;
    return Process::start(describe_process("dispatcher", orders, kRestartSeconds));
}

bool revive_dispatcher() {
    // Waits until it is at its post, so that the next caller does not take a slot for another.
    const TimestampTz start = GetCurrentTimestamp();
    std::optional<Process> process;
    for (Backoff backoff(10); !Claim::dispatcher().is_taken(); backoff.pause()) {
        if (!process) process = start_dispatcher(MyDatabaseId, false);
        if (milliseconds_since(start) > kStartupMs || (process && process->has_ended()))
            return process.has_value();
    }
    return true;
}

bool summon_dispatcher() {
    announce_work();
    return revive_dispatcher();
}

PROCESS_MAIN(loadguard_dispatcher_main) {
    pg::call(on_proc_exit, exit_for_good_unless_deserving, Datum{0});
    const Orders orders = begin_process();
    override_setting("lock_timeout", "0");
    const bool has_run_a_batch = Claim::dispatcher().try_take() && dispatch();
    // By now another process is free to dispatch, so a long purge delays no load.
    if (orders.purges || has_run_a_batch) purge_in_background();
}

}  // namespace loadguard
