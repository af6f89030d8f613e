// The rows of loadguard.jobs, and the steps by which they change.
#pragma once

#include <set>

#include "load/driver.hpp"

namespace loadguard {

struct QueuedJob {
    // Whether it is worth no log row unless it changes something.
    bool is_quiet() const { return is_scheduled || is_retry; }
    Request request(const Target& target) const;
    LogEntry new_entry(const Target& target) const;
    // Nothing if it has been dropped or unregistered.
    std::optional<Target> find_target() const;
    Error target_is_gone() const;

    int64 id = 0, batch_id = 0, target_id = 0;
    std::string table_name, role;
    bool is_retry = false, is_scheduled = false, is_named = false, stop_on_failure = false;
    bool is_running = false, is_cancelled = false;
    int attempts = 0, pid = 0;
    std::optional<int64> load_id;
    std::optional<TimestampTz> started_at;
    std::optional<std::string> mode, note;
    bool force = false;
};

struct BatchOptions {
    std::string role;
    bool stop_on_failure = false;
    // For load_every.
    bool is_scheduled = false;
    // The tables that enqueue named, and whose owners it thereby trusts.
    std::set<Oid> named{};
    // These two apply only to the tables after them.
    std::optional<std::string> mode = std::nullopt;
    bool force = false;
    std::set<Oid> steered{};
};

// Adds a job for each registered table, and returns the batch_id. Throws for a dependency cycle.
int64 add_batch(const std::vector<Oid>& tables, const BatchOptions& options);
// Adds the retry of the job's blocked deletes to the end of its batch.
void add_retry(const QueuedJob& job);
// Whether a load of its table, such as that of the next file, has aborted or failed meanwhile.
bool has_stopped_since_queued(const QueuedJob& job);
// For the next watched file. What waits for the job waits for that one too.
void add_next_load(const QueuedJob& job);

// Oldest first.
std::vector<QueuedJob> ready_jobs(int64 limit);
std::vector<QueuedJob> queued_jobs();
std::vector<QueuedJob> running_jobs();
bool has_unfinished_jobs();
// Whether no worker has taken it since it was read.
bool is_still_queued(const QueuedJob& job);

// The job as it is now, locked until the transaction ends, unless it has been taken or has ended since.
// An open transaction that has cancelled the job holds that lock for as long as it likes.
enum class IfLocked : uint8 { Wait, Skip };
std::optional<QueuedJob> lock_job(const QueuedJob& job, IfLocked if_locked);
std::optional<QueuedJob> lock_queued_job(int64 job_id);

// These take a locked job.
void start_job(QueuedJob& job, std::optional<int64> load_id);
void requeue_job(const QueuedJob& job, const std::string& message);
void end_job(const QueuedJob& job, const LogEntry& entry);
// Also logs a failed load, if the table is still registered or the load had begun.
void fail_job(const QueuedJob& job, const Error& error);
// For a quiet job that changed nothing.
void dismiss_job(const QueuedJob& job, const std::string& message);

void explain_delay(const QueuedJob& job, const std::string& message);
// Returns how many jobs it stopped.
int64 cancel_batch(int64 batch_id);
Error batch_was_cancelled(int64 batch_id);

// Throws if no worker can connect as the role.
Oid require_login(const std::string& role);

}  // namespace loadguard
