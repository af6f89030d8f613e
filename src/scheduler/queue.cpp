#include "scheduler/queue.hpp"

#include "catalog/load_ids.hpp"
#include "catalog/note.hpp"
#include "commands/dependencies.hpp"
#include "pg/names.hpp"

namespace loadguard {
namespace {

QueuedJob job_of(pg::Row row) {
    QueuedJob job;
    int column = 0;
    for (int64* number : {&job.id, &job.batch_id, &job.target_id}) *number = row.as_int64(column++);
    for (std::string* text : {&job.table_name, &job.role}) *text = row.as_text(column++);
    for (bool* flag : {&job.is_retry, &job.is_scheduled, &job.is_named, &job.stop_on_failure, &job.is_running,
                       &job.is_cancelled})
        *flag = row.as_bool(column++);
    for (int* number : {&job.attempts, &job.pid}) *number = DatumGetInt32(row.values[column++]);
    job.load_id = row.optional_int64(column++);
    job.started_at = row.optional_int64(column++);
    job.mode = row.optional_text(column++);
    job.note = row.optional_text(column++);
    job.force = row.as_bool(column);
    return job;
}

// Of the jobs that have not ended. By index, as a queue's statistics are always out of date.
std::vector<QueuedJob> find_jobs(const char* condition, std::vector<pg::Param> params) {
    const std::string sql = format(
        "SELECT job_id, batch_id, target_id, table_name, queued_by::text, action <> 'load', is_scheduled,"
        " is_named, stop_on_failure, status = 'running', is_cancelled, attempts, coalesce(pid, 0), load_id,"
        " started_at, mode, note, force FROM loadguard.jobs j WHERE ended_at IS NULL AND {}",
        condition);
    std::vector<QueuedJob> jobs;
    pg::as_extension_owner([&] {
        pg::Query(sql, std::move(params)).planned(pg::Planning::ByIndex).for_each([&](pg::Row row) {
            jobs.push_back(job_of(row));
        });
    });
    return jobs;
}

std::optional<QueuedJob> only(const std::vector<QueuedJob>& jobs) {
    return jobs.empty() ? std::nullopt : std::optional(jobs.front());
}

pg::Param now() { return pg::Param::instant(GetCurrentTimestamp()); }

std::map<Oid, int64> latest_unfinished_loads() {
    std::map<Oid, int64> jobs;
    pg::catalog(
        "SELECT r.target, max(j.job_id) FROM loadguard.jobs j JOIN loadguard.registry r USING (target_id)"
        " WHERE j.ended_at IS NULL AND j.action = 'load' GROUP BY 1",
        {}, [&](pg::Row row) { jobs[row.as_oid(0)] = row.as_int64(1); });
    return jobs;
}

int64 next_batch_id() {
    int64 id = 0;
    pg::catalog("SELECT nextval('loadguard.batch_id_seq')", {}, [&](pg::Row row) { id = row.as_int64(0); });
    return id;
}

void stop_batch_after(const QueuedJob& job) {
    pg::catalog(
        "UPDATE loadguard.jobs SET status = 'cancelled', ended_at = $2, message = $3 WHERE job_id IN"
        " (SELECT job_id FROM loadguard.jobs WHERE batch_id = $1 AND status = 'queued'"
        "  FOR UPDATE SKIP LOCKED)",
        {job.batch_id, now(),
         format("not run: stop_on_failure is set, and {} did not load", job.table_name)});
}

void record_end(const QueuedJob& job, Status status, std::optional<int64> load_id,
                const std::optional<std::string>& message) {
    pg::catalog(
        "UPDATE loadguard.jobs SET status = $2, load_id = $3, message = $4, ended_at = $5, pid = NULL"
        " WHERE job_id = $1",
        {job.id, job.is_cancelled ? "cancelled" : status_name(status), load_id, message, now()});
    if (job.stop_on_failure && (status == Status::Aborted || status == Status::Failed)) stop_batch_after(job);
}

// In the name of the job's role, whichever process finds that it has failed.
int64 log_failed_job(const QueuedJob& job, const Target& target, const Error& error) {
    LogEntry entry = job.new_entry(target);
    entry.load_id = job.is_running && job.load_id ? *job.load_id : next_load_id();
    if (job.is_running) entry.started_at = job.started_at.value_or(entry.started_at);
    const Oid role = pg::call(get_role_oid, job.role.c_str(), true);
    pg::as_role(role != InvalidOid ? role : GetUserId(), [&] { log_failure(entry, error); });
    return entry.load_id;
}

}  // namespace

Request QueuedJob::request(const Target& target) const {
    Request request;
    request.target = target.relation;
    request.purpose = is_retry ? Purpose::RetryRejects : Purpose::Load;
    request.only_blocked_deletes = is_retry;
    // These deletes passed the thresholds when they were proposed.
    request.force = is_retry || force;
    request.mode = mode;
    return request;
}

LogEntry QueuedJob::new_entry(const Target& target) const {
    LogEntry entry = loadguard::new_entry(request(target), target);
    if (note) entry.note = note;
    // A retry waives nothing.
    entry.is_forced = force && !is_retry;
    return entry;
}

std::optional<Target> QueuedJob::find_target() const { return find_target_by_id(target_id); }

Error QueuedJob::target_is_gone() const {
    return Error(ERRCODE_UNDEFINED_TABLE,
                 format("{} was dropped or unregistered after it was queued", table_name));
}

int64 add_batch(const std::vector<Oid>& tables, const BatchOptions& options) {
    // A job also waits for those of earlier batches that load its own table, or one that it depends on.
    std::map<Oid, int64> job_of_table = latest_unfinished_loads();
    std::set<Oid> queued(tables.begin(), tables.end());
    for (const auto& [table, job_id] : job_of_table) queued.insert(table);
    const Dependencies dependencies = queued.size() > 1 ? Dependencies::read() : Dependencies();

    const std::vector<Oid> ordered = dependencies.in_order(tables);
    const int64 batch_id = next_batch_id();
    const pg::Param queued_at = now();
    for (const Oid table : ordered) {
        std::vector<Oid> earlier = dependencies.nearest_among(table, queued);
        earlier.push_back(table);
        Strings waits_for;
        for (const Oid other : earlier) {
            if (job_of_table.count(other) > 0) waits_for.push_back(std::to_string(job_of_table[other]));
        }
        const bool is_steered = options.steered.count(table) > 0;
        pg::catalog(
            "INSERT INTO loadguard.jobs (batch_id, target_id, table_name, waits_for, stop_on_failure,"
            " is_scheduled, is_named, queued_by, queued_at, mode, force, note)"
            " SELECT $1, target_id, table_name, $3::bigint[], $4, $5, $6, $7, $8, $9, $10, $11"
            " FROM loadguard.registry WHERE target = $2 RETURNING job_id",
            {batch_id, pg::Param::relation(table), waits_for, options.stop_on_failure, options.is_scheduled,
             options.named.count(table) > 0, options.role, queued_at,
             is_steered ? options.mode : std::nullopt, is_steered && options.force, current_note()},
            [&](pg::Row row) { job_of_table[table] = row.as_int64(0); });
    }
    return batch_id;
}

void add_retry(const QueuedJob& job) {
    pg::catalog(
        "INSERT INTO loadguard.jobs (batch_id, target_id, table_name, action, follows_job, stop_on_failure,"
        " is_scheduled, is_named, queued_by, queued_at, note)"
        " SELECT batch_id, target_id, table_name, 'retry_rejects', job_id, stop_on_failure, is_scheduled,"
        " is_named, queued_by, $2, note FROM loadguard.jobs j"
        " WHERE job_id = $1 AND NOT (stop_on_failure AND EXISTS"
        " (SELECT FROM loadguard.jobs WHERE batch_id = j.batch_id AND status IN ('aborted', 'failed')))",
        {job.id, now()});
}

bool has_stopped_since_queued(const QueuedJob& job) {
    return pg::catalog(
               "SELECT FROM loadguard.loads WHERE target_id = $2 AND status COLLATE \"C\" IN ('aborted', "
               "'failed')"
               " AND coalesce(ended_at, started_at) >= (SELECT queued_at FROM loadguard.jobs WHERE job_id = "
               "$1)"
               " AND action <> 'retry_rejects' AND NOT is_dry_run LIMIT 1",
               {job.id, job.target_id}) > 0;
}

// Without force, as in run_for_sql().
void add_next_load(const QueuedJob& job) {
    pg::catalog(
        "INSERT INTO loadguard.jobs (batch_id, target_id, table_name, stop_on_failure,"
        " is_scheduled, is_named, queued_by, queued_at, mode, note)"
        " SELECT batch_id, target_id, table_name, stop_on_failure, is_scheduled, is_named, queued_by,"
        " queued_at, mode, note"
        " FROM loadguard.jobs j WHERE job_id = $1 AND NOT (stop_on_failure AND EXISTS"
        " (SELECT FROM loadguard.jobs WHERE batch_id = j.batch_id AND status IN ('aborted', 'failed')))",
        {job.id});
}

std::vector<QueuedJob> ready_jobs(int64 limit) {
    // To wait for a load is to wait for those of the next files too, which join its batch as it ends.
    // OFFSET 0 keeps each test a probe, which stops at the first job that is in the way.
    return find_jobs(
        "status = 'queued' AND NOT EXISTS"
        " (SELECT FROM loadguard.jobs w WHERE w.job_id = ANY (j.waits_for) AND EXISTS"
        "  (SELECT FROM loadguard.jobs e WHERE (e.target_id, e.batch_id) = (w.target_id, w.batch_id)"
        "   AND e.ended_at IS NULL AND e.action = 'load' OFFSET 0) OFFSET 0)"
        " AND (action = 'load' OR NOT EXISTS"
        " (SELECT FROM loadguard.jobs e WHERE e.batch_id = j.batch_id AND e.ended_at IS NULL"
        "  AND (e.action = 'load' OR e.follows_job > j.follows_job) OFFSET 0))"
        " ORDER BY job_id LIMIT $1",
        {limit});
}

std::vector<QueuedJob> queued_jobs() { return find_jobs("status = 'queued' ORDER BY job_id", {}); }

std::vector<QueuedJob> running_jobs() { return find_jobs("status = 'running'", {}); }

bool has_unfinished_jobs() { return !find_jobs("status IN ('queued', 'running') LIMIT 1", {}).empty(); }

bool is_still_queued(const QueuedJob& job) {
    return !find_jobs("job_id = $1 AND status = 'queued' AND attempts = $2", {job.id, int64{job.attempts}})
                .empty();
}

std::optional<QueuedJob> lock_job(const QueuedJob& job, IfLocked if_locked) {
    return only(find_jobs(if_locked == IfLocked::Wait
                              ? "job_id = $1 AND status = $2 AND attempts = $3 FOR UPDATE"
                              : "job_id = $1 AND status = $2 AND attempts = $3 FOR UPDATE SKIP LOCKED",
                          {job.id, job.is_running ? "running" : "queued", int64{job.attempts}}));
}

std::optional<QueuedJob> lock_queued_job(int64 job_id) {
    return only(find_jobs("job_id = $1 AND status = 'queued' FOR UPDATE", {job_id}));
}

void start_job(QueuedJob& job, std::optional<int64> load_id) {
    job.is_running = true;
    job.attempts++;
    job.load_id = load_id;
    job.started_at = GetCurrentTimestamp();
    pg::catalog(
        "UPDATE loadguard.jobs SET status = 'running', attempts = attempts + 1, pid = pg_backend_pid(),"
        " load_id = $2, started_at = $3, message = NULL WHERE job_id = $1",
        {job.id, load_id, pg::Param::instant(job.started_at)});
}

void requeue_job(const QueuedJob& job, const std::string& message) {
    pg::catalog("UPDATE loadguard.jobs SET status = 'queued', pid = NULL, message = $2 WHERE job_id = $1",
                {job.id, message});
}

void end_job(const QueuedJob& job, const LogEntry& entry) {
    record_end(job, entry.status, entry.load_id, entry.message);
}

void fail_job(const QueuedJob& job, const Error& error) {
    std::optional<int64> load_id = job.load_id;
    if (const std::optional<Target> target = job.find_target()) {
        load_id = log_failed_job(job, *target, error);
    } else if (load_id) {
        pg::catalog(
            "UPDATE loadguard.loads SET status = 'failed', message = $2, sqlstate = $3, ended_at = $4"
            " WHERE load_id = $1 AND status = 'running'",
            {load_id, error.summary(), unpack_sql_state(error.sqlstate), now()});
    }
    record_end(job, Status::Failed, load_id, error.summary());
}

void dismiss_job(const QueuedJob& job, const std::string& message) {
    if (job.is_retry) {
        pg::catalog("DELETE FROM loadguard.jobs WHERE job_id = $1", {job.id});
        return;
    }
    // The latest idle poll stays, as the next is timed from it.
    pg::catalog(
        "DELETE FROM loadguard.jobs WHERE target_id = $1 AND is_scheduled AND action = 'load'"
        " AND status = 'skipped' AND load_id IS NULL"
        " AND queued_at >= (SELECT max(queued_at) FROM loadguard.jobs"
        "  WHERE target_id = $1 AND is_scheduled AND action = 'load' AND job_id <> $2)",
        {job.target_id, job.id});
    record_end(job, Status::Skipped, std::nullopt, message);
}

void explain_delay(const QueuedJob& job, const std::string& message) {
    pg::catalog(
        "UPDATE loadguard.jobs SET message = $2 WHERE job_id = (SELECT job_id FROM loadguard.jobs"
        " WHERE job_id = $1 AND status = 'queued' AND message IS DISTINCT FROM $2 FOR UPDATE SKIP LOCKED)",
        {job.id, message});
}

int64 cancel_batch(int64 batch_id) {
    int64 total = 0;
    // A load that ends meanwhile may add another job, which the UPDATE that waited for it does not see.
    do {
        total += pg::catalog(
            "UPDATE loadguard.jobs SET is_cancelled = true, message = $2,"
            " status = CASE status WHEN 'queued' THEN 'cancelled' ELSE status END,"
            " ended_at = CASE status WHEN 'queued' THEN $3 END"
            " WHERE batch_id = $1 AND ended_at IS NULL AND NOT is_cancelled",
            {batch_id, batch_was_cancelled(batch_id).message, now()});
    } while (pg::catalog(
                 "SELECT FROM loadguard.jobs WHERE batch_id = $1 AND ended_at IS NULL AND NOT is_cancelled",
                 {batch_id}) > 0);
    return total;
}

Error batch_was_cancelled(int64 batch_id) {
    return Error(ERRCODE_QUERY_CANCELED, format("batch {} was cancelled", batch_id));
}

Oid require_login(const std::string& role) {
    Oid id = InvalidOid;
    bool can_log_in = false, can_connect = false;
    pg::catalog(
        "SELECT oid, rolcanlogin, has_database_privilege(oid, current_database(), 'CONNECT') FROM pg_roles"
        " WHERE rolname = $1",
        {role}, [&](pg::Row row) {
            id = row.as_oid(0);
            can_log_in = row.as_bool(1);
            can_connect = row.as_bool(2);
        });
    if (id == InvalidOid) {
        throw Error(ERRCODE_UNDEFINED_OBJECT, format("role \"{}\" does not exist any more", role))
            .with_hint("Queue the load, or set load_every, again as another role.");
    }
    if (!can_log_in) {
        throw Error(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION,
                    format("role \"{}\" cannot log in, so no worker can run its loads", role))
            .with_hint(format("Use a role that can, or run ALTER ROLE {} LOGIN.", pg::quote_name(role)));
    }
    if (!can_connect) {
        throw Error(
            ERRCODE_INSUFFICIENT_PRIVILEGE,
            format("role \"{}\" may not connect to this database, so no worker can run its loads", role))
            .with_hint("Grant it CONNECT on the database.");
    }
    return id;
}

}  // namespace loadguard
