// A worker: connected as one role, it runs that role's jobs for as long as one is next in line.
#include "catalog/load_ids.hpp"
#include "load/as_owner.hpp"
#include "pg/kept_plans.hpp"
#include "pg/names.hpp"
#include "scheduler/claims.hpp"
#include "scheduler/identity.hpp"
#include "scheduler/idle_poll.hpp"
#include "scheduler/process.hpp"
#include "scheduler/progress_board.hpp"
#include "scheduler/queue.hpp"
#include "scheduler/rejects.hpp"
#include "scheduler/settings.hpp"
#include "upgrade/upgrade.hpp"

extern "C" {
#include "catalog/namespace.h"
#include "commands/async.h"
#include "commands/prepare.h"
#include "commands/sequence.h"
#include "pgstat.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/portal.h"
#include "utils/timeout.h"
}

namespace loadguard {
namespace {

// The dispatcher repeats its cancel until the job has ended, which must not stop the worker from ending it.
void despite_cancels(Action action) {
    const Override<uint32> hold(const_cast<uint32&>(QueryCancelHoldoffCount), 1);
    action();
    QueryCancelPending = 0;
}

// One job, in two transactions: the first shows that it runs, and the second both loads and ends it.
class Run {
public:
    explicit Run(QueuedJob locked_job) : job_(std::move(locked_job)) {}

    const QueuedJob& job() const { return job_; }
    void begin();
    void finish();

private:
    void load();
    void perform_and_judge(const Request& request);
    void relock();
    void record_end(const std::optional<Error>& error);
    void release() const;

    QueuedJob job_;
    std::optional<Target> target_;
    LogEntry entry_;
    bool was_idle_ = false, has_blocked_deletes_ = false;
};

void Run::begin() {
    Claim::job(job_.id).take();
    target_ = job_.find_target();
    if (target_) entry_ = job_.new_entry(*target_);
    if (!target_ || job_.is_quiet()) return start_job(job_, std::nullopt);
    entry_.load_id = next_load_id();
    claim_running(entry_.load_id);
    write_log(entry_);
    start_job(job_, entry_.load_id);
}

void Run::finish() {
    in_transaction([&] {
        if (!pin_extension()) return;
        if (StatementTimeout > 0) pg::call(enable_timeout_after, STATEMENT_TIMEOUT, StatementTimeout);
        const std::optional<Error> error = pg::attempt_despite_cancel([&] { load(); });
        pg::call(disable_timeout, STATEMENT_TIMEOUT, false);
        despite_cancels([&] { record_end(error); });
    });
    release();
}

// Throws to take the load back.
void Run::load() {
    if (!target_) throw job_.target_is_gone();
    const Request request = job_.request(*target_);
    showing_phases_of(target_->name, [&] {
        lock_for_load(request.target);
        const auto load = [&] { pg::with_scratch([&] { perform_and_judge(request); }); };
        job_.is_named ? as_checks_require(*target_, load) : without_trusting_owner(request.target, load);
    });
    relock();
    if (job_.is_cancelled) throw batch_was_cancelled(job_.batch_id);
    if (was_idle_) throw Error(ERRCODE_TRANSACTION_ROLLBACK, "an idle poll leaves no trace");
}

void Run::perform_and_judge(const Request& request) {
    const Target target = admit(request);
    // After an abort or a failure a retry would discard the held change, and hide the outcome.
    was_idle_ = job_.is_retry && has_stopped_since_queued(job_);
    if (was_idle_) return;
    std::optional<IdlePoll> poll;
    if (job_.is_quiet()) poll.emplace(target);
    const Outcome outcome = perform(request, entry_);
    if (outcome.failure && !job_.find_target()) throw job_.target_is_gone();
    entry_ = outcome.entry;
    // Rolling an idle poll back would take the upgrade with it.
    was_idle_ = poll && !has_old_artefacts(target) && poll->was_idle(request, entry_);
    has_blocked_deletes_ =
        !job_.is_retry && !outcome.problem() && count_open_rejects(target).blocked_deletes > 0;
}

void Run::relock() {
    const std::optional<QueuedJob> job = lock_job(job_, IfLocked::Wait);
    if (!job) throw Error(ERRCODE_INTERNAL_ERROR, format("job {} was taken from its worker", job_.id));
    job_ = *job;
}

void Run::record_end(const std::optional<Error>& error) {
    if (!error) {
        if (entry_.leaves_files()) add_next_load(job_);
        end_job(job_, entry_);
    } else {
        relock();
        if (job_.is_cancelled) return fail_job(job_, batch_was_cancelled(job_.batch_id));
        if (!was_idle_) return fail_job(job_, job_.find_target() ? *error : job_.target_is_gone());
        // The load's own message names the files that it passed over.
        const bool found_no_file = !target_->source_path.empty() && entry_.status == Status::Skipped;
        dismiss_job(job_, found_no_file ? entry_.message.value_or("") : "there was nothing new");
    }
    if (has_blocked_deletes_) add_retry(job_);
}

void Run::release() const {
    if (!job_.is_quiet() && target_) release_running(entry_.load_id);
    Claim::job(job_.id).release();
}

// Nothing if another role's job has waited longer: this worker then makes way for one of that role.
std::optional<QueuedJob> lock_next_job(const std::string& role) {
    for (const QueuedJob& job : ready_jobs(max_workers())) {
        if (job.role != role) break;
        if (std::optional<QueuedJob> locked = lock_job(job, IfLocked::Skip)) return locked;
    }
    return std::nullopt;
}

// DISCARD ALL, but for the extension's own plans: planning is much of a small load's time.
void discard_session_state() {
    pg::call([] {
        PortalHashTableDeleteAll();
        SetPGVariable("session_authorization", NIL, false);
        ResetAllOptions();
        DropAllPreparedStatements();
        Async_UnlistenAll();
        LockReleaseAll(USER_LOCKMETHOD, true);
        ResetTempTableNamespace();
        ResetSequenceCaches();
    });
    pg::discard_other_plans();
}

// What one table's triggers leave in the session must not reach the next table.
void reset_session() {
    in_transaction([] { discard_session_state(); });
    pg::call(pgstat_report_stat, false);
    reload_settings_if_asked();
}

// For an error outside the load itself, such as one at commit. Aborting gives up every claim.
void fail_after_abort(const QueuedJob& job, const Error& error) {
    abort_transaction();
    despite_cancels([&] {
        in_transaction([&] {
            if (!pin_extension()) return;
            if (const std::optional<QueuedJob> locked = lock_job(job, IfLocked::Wait))
                fail_job(*locked, error);
        });
    });
}

// Returns whether the worker can go on to another job.
bool run_job(Callback<std::optional<QueuedJob>()> lock) {
    std::optional<Run> run;
    despite_cancels([&] {
        in_transaction([&] {
            if (std::optional<QueuedJob> job = pin_extension() ? lock() : std::nullopt)
                run.emplace(*job).begin();
        });
    });
    if (!run) return false;
    try {
        run->finish();
    } catch (const Error& error) {
        fail_after_abort(run->job(), error);
        return false;
    }
    despite_cancels([] { reset_session(); });
    return true;
}

}  // namespace

PROCESS_MAIN(loadguard_worker_main) {
    const Orders orders = begin_process();
    if (!Claim::seat(orders.seat).try_take()) return;
    std::string role;
    in_transaction([&] { role = pg::role_name(orders.role); });
    const auto next = [&] { return orders.seat < max_workers() ? lock_next_job(role) : std::nullopt; };
    const auto first = [&] {
        const std::optional<QueuedJob> job = lock_queued_job(orders.job_id);
        return job && job->role == role ? job : next();
    };
    for (bool goes_on = run_job(first); goes_on;) goes_on = run_job(next);
}

}  // namespace loadguard
