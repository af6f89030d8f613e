#include "scheduler/process.hpp"

extern "C" {
#include "access/xact.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "upgrade/old_catalog.hpp"
#include "utils/guc.h"
#include "utils/snapmgr.h"
}

namespace loadguard {

BackgroundWorker describe_process(const char* kind, const Orders& orders, int restart_seconds) {
    BackgroundWorker worker{};
    worker.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION;
    // So never on a standby.
    worker.bgw_start_time = BgWorkerStart_RecoveryFinished;
    worker.bgw_restart_time = restart_seconds;
    snprintf(worker.bgw_library_name, sizeof(worker.bgw_library_name), "pg_loadguard");
    snprintf(worker.bgw_function_name, BGW_MAXLEN, "loadguard_%s_main", kind);
    snprintf(worker.bgw_type, BGW_MAXLEN, "pg_loadguard %s", kind);
    snprintf(worker.bgw_name, BGW_MAXLEN, "pg_loadguard %s", kind);
    static_assert(sizeof(Orders) <= BGW_EXTRALEN);
    memcpy(worker.bgw_extra, &orders, sizeof(Orders));
    return worker;
}

std::optional<Process> Process::start(const BackgroundWorker& description) {
    BackgroundWorker worker = description;
    BackgroundWorkerHandle* handle = nullptr;
    pg::in_context(TopMemoryContext, [&] { pg::call(RegisterDynamicBackgroundWorker, &worker, &handle); });
    if (handle == nullptr) return std::nullopt;
    return Process(handle);
}

bool Process::has_ended() const {
    pid_t pid = 0;
    return pg::call(GetBackgroundWorkerPid, handle_.get(), &pid) == BGWH_STOPPED;
}

Error no_free_slot() {
    return Error(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED, "no background worker slot is free")
        .with_hint(format("The queue needs two. Raise max_worker_processes, which is {}, or load with CALL "
                          "loadguard.run(...).",
                          max_worker_processes));
}

Orders begin_process() {
    Orders orders;
    memcpy(&orders, MyBgworkerEntry->bgw_extra, sizeof(Orders));
    pg::call([&] {
        // The server releases lasting locks only if a process exits inside a transaction. Set before
        // connecting, this runs after that transaction's abort.
        before_shmem_exit([](int, Datum) { LockReleaseSession(DEFAULT_LOCKMETHOD); }, 0);
        pqsignal(SIGTERM, die);
        pqsignal(SIGHUP, SignalHandlerForConfigReload);
        BackgroundWorkerUnblockSignals();
        BackgroundWorkerInitializeConnectionByOid(orders.database, orders.role, 0);
    });
    override_setting("application_name", MyBgworkerEntry->bgw_type);
    override_setting("role", "none");
    override_setting("default_transaction_isolation", "read committed");
    override_setting("default_transaction_read_only", "off");
    return orders;
}

void override_setting(const char* name, const char* value) {
    pg::call(SetConfigOption, name, value, PGC_SUSET, PGC_S_OVERRIDE);
}

void reload_settings_if_asked() {
    if (ConfigReloadPending == 0) return;
    ConfigReloadPending = 0;
    pg::call(ProcessConfigFile, PGC_SIGHUP);
}

void show_activity(const char* activity) { pgstat_report_activity(STATE_RUNNING, activity); }

void in_transaction(Action action) {
    MemoryContext context = CurrentMemoryContext;
    pg::call([] {
        // Shown before now() is fixed, so that no other load's bookmark can pass it unseen.
        pgstat_report_xact_timestamp(GetCurrentTimestamp());
        SetCurrentStatementStartTimestamp();
        StartTransactionCommand();
        PushActiveSnapshot(GetTransactionSnapshot());
    });
    action();
    pg::call([] {
        PopActiveSnapshot();
        CommitTransactionCommand();
    });
    MemoryContextSwitchTo(context);
}

void abort_transaction() { pg::call(AbortOutOfAnyTransaction); }

bool pin_extension() {
    const Oid extension = pg::call(get_extension_oid, "pg_loadguard", true);
    if (extension == InvalidOid) return false;
    // DROP EXTENSION takes this lock before those on the tables, so the two cannot deadlock.
    pg::call(LockDatabaseObject, ExtensionRelationId, extension, 0, AccessShareLock);
    return pg::call(get_extension_oid, "pg_loadguard", true) == extension && !waits_for_update();
}

void nap(int64 milliseconds) {
    pg::call([&] {
        WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, std::max<int64>(milliseconds, 0),
                  PG_WAIT_EXTENSION);
        ResetLatch(MyLatch);
    });
    pg::check_for_interrupts();
}

int64 milliseconds_since(TimestampTz instant) { return (GetCurrentTimestamp() - instant) / 1000; }

}  // namespace loadguard
