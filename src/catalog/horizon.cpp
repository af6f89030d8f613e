#include "catalog/horizon.hpp"

#include <map>

#include "pg/query.hpp"

extern "C" {
#include "access/twophase.h"
#include "access/xact.h"
#include "pgstat.h"
#include "storage/proc.h"
#include "utils/snapmgr.h"
}

namespace loadguard {
namespace {

// By process id. A transaction has a local id from its start, whatever its session reports.
using OpenTransactions = std::map<int, LocalTransactionId>;

OpenTransactions open_transactions() {
    OpenTransactions open;
    // As in the server, each of these fields is read without a lock.
    pg_memory_barrier();
    for (uint32 number = 0; number < ProcGlobal->allProcCount; number++) {
        const volatile PGPROC& process = ProcGlobal->allProcs[number];
#if PG_VERSION_NUM >= 170000
        const LocalTransactionId transaction = process.vxid.lxid;
#else
        const LocalTransactionId transaction = process.lxid;
#endif
        if (transaction != InvalidLocalTransactionId) open[int{process.pid}] = transaction;
    }
    return open;
}

const LocalPgBackendStatus& backend_entry(int number) {
#if PG_VERSION_NUM >= 160000
    return *pg::call(pgstat_get_local_beentry_by_index, number);
#else
    return *pg::call(pgstat_fetch_stat_local_beentry, number);
#endif
}

bool may_write_rows(const LocalPgBackendStatus& entry) {
    const PgBackendStatus& backend = entry.backendStatus;
    if (backend.st_databaseid != MyDatabaseId || backend.st_procpid == MyProcPid) return false;
    // It opens transactions to decode and to export snapshots, with a start that can be days old. Its client
    // can send SQL too, so it counts once it has written.
    if (backend.st_backendType == B_WAL_SENDER) return TransactionIdIsValid(entry.backend_xid);
    return backend.st_backendType != B_AUTOVAC_WORKER;
}

// A client's session reads the catalogs, in a transaction, before it first reports a state.
bool is_connecting(const PgBackendStatus& backend) {
#if PG_VERSION_NUM >= 180000
    if (backend.st_state == STATE_STARTING) return true;
#endif
    return backend.st_backendType == B_BACKEND && backend.st_state == STATE_UNDEFINED;
}

// Whether one of the processes has been in one transaction all the time since `before` was read. If it began
// later, its start does not matter; if it has ended, the next snapshot sees it.
bool any_still_open(const std::vector<int>& processes, const OpenTransactions& before) {
    if (processes.empty()) return false;
    const OpenTransactions now = open_transactions();
    return any_of(processes, [&](int pid) { return now.count(pid) != 0 && now.at(pid) == before.at(pid); });
}

// Read from shared memory, because pg_stat_activity hides other roles' transactions.
std::optional<TimestampTz> earliest_running_start() {
    // Taken first: a transaction that the loop misses starts later. now() in the caller's is earlier still.
    TimestampTz earliest = std::min(GetCurrentTransactionStartTimestamp(), GetCurrentTimestamp());
    const OpenTransactions open = open_transactions();
    // Turning track_activities off wipes the start, and turning it on again does not bring it back.
    std::vector<int> without_start;

    pg::call(pgstat_clear_backend_activity_snapshot);
    const int backends = pg::call(pgstat_fetch_stat_numbackends);
    for (int number = 1; number <= backends; number++) {
        const LocalPgBackendStatus& entry = backend_entry(number);
        if (!may_write_rows(entry)) continue;
        const PgBackendStatus& backend = entry.backendStatus;
        if (backend.st_state == STATE_DISABLED) return std::nullopt;
        if (backend.st_xact_start_timestamp != 0) {
            earliest = std::min(earliest, backend.st_xact_start_timestamp);
        } else if (open.count(backend.st_procpid) != 0 && !is_connecting(backend)) {
            without_start.push_back(backend.st_procpid);
        }
        // Every transaction in a string of statements takes its now() from when the string arrived.
        const bool in_statement = backend.st_state == STATE_RUNNING && backend.st_backendType == B_BACKEND;
        if (in_statement) earliest = std::min(earliest, backend.st_activity_start_timestamp);
    }
    if (any_still_open(without_start, open)) return std::nullopt;
    return earliest;
}

// Above READ COMMITTED the snapshot is older, and a transaction that has ended since has left no trace of its
// start.
bool has_missed_a_commit() {
    if (!IsolationUsesXactSnapshot()) return false;
    const SnapshotData own = *pg::call(GetTransactionSnapshot);
    const SnapshotData latest = *pg::call(GetLatestSnapshot);
    return own.xmax != latest.xmax || own.xcnt != latest.xcnt;
}

}  // namespace

std::optional<TimestampTz> bookmark_horizon() {
    // In this order, so that a transaction being prepared right now is seen in one place or the other.
    const std::optional<TimestampTz> earliest = earliest_running_start();
    const bool any_prepared =
        max_prepared_xacts > 0 &&
        pg::catalog("SELECT FROM pg_prepared_xact() WHERE dbid = $1::oid", {int64{MyDatabaseId}}) > 0;
    if (!earliest || any_prepared || has_missed_a_commit()) return std::nullopt;
    return *earliest - 1;
}

}  // namespace loadguard
