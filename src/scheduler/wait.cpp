// CALL loadguard.wait(batch_id).
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "scheduler/batch.hpp"
#include "scheduler/claims.hpp"
#include "scheduler/dispatcher.hpp"
#include "scheduler/process.hpp"
#include "scheduler/queue.hpp"
#include "scheduler/settings.hpp"
#include "upgrade/old_catalog.hpp"

extern "C" {
#include "access/xact.h"
#include "access/xlog.h"
#include "executor/spi.h"
}

namespace loadguard {
namespace {

constexpr int64 kLongestPollMs = 100;

bool may_commit(FunctionCallInfo call_info) {
    const Node* context = call_info->context;
    return context != nullptr && IsA(context, CallContext) &&
           !reinterpret_cast<const CallContext*>(context)->atomic && !IsSubTransaction();
}

void require_visible(int64 batch_id) {
    if (is_own_batch(batch_id)) return;
    const int64 loads =
        pg::catalog("SELECT FROM loadguard.jobs WHERE batch_id = $1 AND action = 'load'", {batch_id});
    const char* visible = "SELECT FROM loadguard.load_queue WHERE batch_id = $1 AND action = 'load'";
    if (pg::Query(visible, {batch_id}).run() == loads) return;
    throw Error(ERRCODE_INSUFFICIENT_PRIVILEGE, format("permission denied to wait for batch {}", batch_id))
        .with_hint("Run this as the role that queued it, or as one that may read all its tables.");
}

void require_committed(int64 batch_id) {
    bool is_uncommitted = false;
    pg::catalog("SELECT xmin FROM loadguard.jobs WHERE batch_id = $1 AND ended_at IS NULL", {batch_id},
                [&](pg::Row row) {
                    is_uncommitted |=
                        TransactionIdIsCurrentTransactionId(DatumGetTransactionId(row.values[0]));
                });
    if (!is_uncommitted) return;
    throw Error(
        ERRCODE_ACTIVE_SQL_TRANSACTION,
        format("cannot wait for batch {} in the transaction block that queued or cancelled it", batch_id))
        .with_hint("The workers see only what is committed. Commit first.");
}

// The server's deadlock detector does not know that this session waits for the workers. It is in the way
// if it blocks a job that the batch has or waits for, however indirectly, or one in every seat.
void require_not_in_the_way(int64 batch_id) {
    std::optional<std::string> blocked;
    pg::catalog(
        "WITH RECURSIVE needed AS"
        " (SELECT job_id, waits_for FROM loadguard.jobs WHERE batch_id = $1 AND ended_at IS NULL"
        "  UNION SELECT e.job_id, e.waits_for FROM needed n, loadguard.jobs e"
        "  WHERE e.job_id = ANY (n.waits_for) AND e.ended_at IS NULL),"
        " blocked AS (SELECT job_id, table_name FROM loadguard.jobs WHERE ended_at IS NULL"
        "  AND status = 'running' AND pg_backend_pid() = ANY (pg_blocking_pids(pid)))"
        " SELECT table_name FROM blocked"
        " WHERE job_id IN (SELECT job_id FROM needed) OR (SELECT count(*) FROM blocked) >= $2",
        {batch_id, int64{max_workers()}}, [&](pg::Row row) { blocked = row.as_text(0); });
    if (!blocked) return;
    throw Error(
        ERRCODE_T_R_DEADLOCK_DETECTED,
        format("cannot wait for batch {}: the load of {} waits for a lock that this transaction holds",
               batch_id, *blocked))
        .with_hint("Commit first. The batch carries on.");
}

bool is_unfinished(int64 batch_id) {
    return pg::catalog("SELECT FROM loadguard.jobs WHERE batch_id = $1 AND ended_at IS NULL LIMIT 1",
                       {batch_id}) > 0;
}

// Starts a dispatcher if there is none, as after a restart without preloading.
class DispatcherWatch {
public:
    void check() {
        if (Claim::dispatcher().is_taken()) return;
        if (revive_dispatcher()) {
            no_slot_since_.reset();
            if (++starts_ <= kMostStarts) return;
            throw Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "the queue's dispatcher keeps stopping")
                .with_hint("The server log says why. The batch stays queued.");
        }
        if (!no_slot_since_) no_slot_since_ = GetCurrentTimestamp();
        if (milliseconds_since(*no_slot_since_) > slot_timeout_ms()) throw no_free_slot();
    }

private:
    static constexpr int kMostStarts = 10;
    int starts_ = 0;
    std::optional<TimestampTz> no_slot_since_;
};

void raise_unless_loaded(int64 batch_id) {
    constexpr size_t kMostListed = 20;
    Strings problems;
    bool only_aborted = true;
    pg::catalog(
        "SELECT table_name, status, message FROM loadguard.jobs WHERE batch_id = $1"
        " AND status IN ('aborted', 'failed', 'cancelled') ORDER BY status = 'cancelled', job_id",
        {batch_id}, [&](pg::Row row) {
            const std::string status = row.as_text(1);
            // Loads that stop_on_failure cancelled are not the cause.
            if (status == "failed" || (status == "cancelled" && problems.empty())) only_aborted = false;
            problems.push_back(format("{} {}: {}", row.as_text(0), status, row.as_text(2)));
        });
    if (problems.empty()) return;
    const std::string message = format("{} of batch {} did not succeed: {}",
                                       counted(count_of(problems), "load"), batch_id, problems[0]);
    problems.resize(std::min(problems.size(), kMostListed));
    throw Error(only_aborted ? kLoadAborted : kLoadFailed, message)
        .with_detail(join({problems.begin() + 1, problems.end()}, "\n"))
        .with_hint(format("See SELECT * FROM loadguard.load_queue WHERE batch_id = {};", batch_id));
}

void await_batch(int64 batch_id, bool commits) {
    DispatcherWatch dispatcher;
    Backoff backoff(kLongestPollMs);
    for (bool waits = true; waits;) {
        // Committing starts a batch queued in this transaction, and frees its locks and its snapshot.
        if (commits) pg::call(SPI_commit);
        backoff.pause();
        pg::with_scratch([&] {
            waits = is_unfinished(batch_id);
            if (waits && !commits) require_not_in_the_way(batch_id);
            if (waits) dispatcher.check();
        });
    }
}

}  // namespace

SQL_FUNCTION(loadguard_wait) {
    const int64 batch_id = DatumGetInt64(pg::Arguments(fcinfo).required("batch_id"));
    if (pg::call(RecoveryInProgress)) require_primary("wait for a batch");
    require_current_catalog();
    require_visible(batch_id);
    const bool commits = may_commit(fcinfo);
    if (!commits) require_committed(batch_id);
    pg::call(SPI_connect_ext, commits ? SPI_OPT_NONATOMIC : 0);
    await_batch(batch_id, commits);
    raise_unless_loaded(batch_id);
    pg::call(SPI_finish);
    PG_RETURN_VOID();
}

}  // namespace loadguard
