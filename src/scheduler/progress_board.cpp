#include "scheduler/progress_board.hpp"

#include "catalog/activity.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "pg/query.hpp"
#include "pg/result_set.hpp"
#include "scheduler/process.hpp"
#include "scheduler/shared_memory.hpp"

extern "C" {
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/spin.h"
}

namespace loadguard {
namespace {

struct Posting {
    int pid;  // 0 while the process runs no load
    Oid database, target;
    int64 load_id;
    TimestampTz phase_started_at;
    char phase[32];
};

// One for each process. The count changes with every row, and so does without the lock.
struct alignas(PG_CACHE_LINE_SIZE) Slot {
    slock_t lock;
    Posting posting;
    pg_atomic_uint64 rows_done;
};

Slot* board = nullptr;
Activity shown;
const char* activity_table = nullptr;

Slot* own_slot() { return board == nullptr ? nullptr : board + (MyProc - ProcGlobal->allProcs); }

void post(Slot& slot, const Posting& posting) {
    SpinLockAcquire(&slot.lock);
    slot.posting = posting;
    SpinLockRelease(&slot.lock);
}

Posting read(Slot& slot) {
    SpinLockAcquire(&slot.lock);
    const Posting posting = slot.posting;
    SpinLockRelease(&slot.lock);
    return posting;
}

void post_phase(Slot& slot, const Activity& activity) {
    // A terminated process unwinds nothing.
    static bool clears_at_exit = false;
    if (!std::exchange(clears_at_exit, true)) before_shmem_exit([](int, Datum) { post(*own_slot(), {}); }, 0);
    if (activity.phase == nullptr) return post(slot, {});
    Posting posting{MyProcPid, MyDatabaseId, activity.target, activity.load_id, GetCurrentTimestamp(), {}};
    strlcpy(posting.phase, activity.phase, sizeof(posting.phase));
    post(slot, posting);
}

void show_phase(const char* phase) {
    char activity[6 * NAMEDATALEN];
    snprintf(activity, sizeof(activity), "loading %s: %s", activity_table, phase);
    show_activity(activity);
}

void show(const Activity& activity) {
    Slot* slot = own_slot();
    if (slot != nullptr) pg_atomic_write_u64(&slot->rows_done, activity.rows_done);
    if (activity.phase == shown.phase && activity.load_id == shown.load_id) return;
    shown = activity;
    if (slot != nullptr) post_phase(*slot, activity);
    if (activity_table != nullptr && activity.phase != nullptr) show_phase(activity.phase);
}

bool may_read(Oid table) {
    return pg::Query("SELECT WHERE loadguard.can_read($1)", {pg::Param::relation(table)}).has_rows();
}

pg::Row row_of(const Posting& posting, int64 rows_done) {
    const pg::Row row = pg::Row::allocate(7);
    row.set(0, Int32GetDatum(posting.pid));
    row.set_int64(1, posting.load_id);
    row.set(2, ObjectIdGetDatum(posting.target));
    row.set_text(3, pg::qualified_name(posting.target));
    row.set_text(4, posting.phase);
    row.set_int64(5, rows_done);
    row.set(6, TimestampTzGetDatum(posting.phase_started_at));
    return row;
}

}  // namespace

void preload_progress_board() {
    reserve_shared_area({"pg_loadguard progress", [] { return MaxBackends * sizeof(Slot); },
                         [](void* memory) {
                             board = static_cast<Slot*>(memory);
                             for (int i = 0; i < MaxBackends; i++) {
                                 SpinLockInit(&board[i].lock);
                                 pg_atomic_init_u64(&board[i].rows_done, 0);
                             }
                         }});
    watch_activity(show);
}

void showing_phases_of(const std::string& table_name, Action action) {
    const Override<const char*> table(activity_table, table_name.c_str());
    watch_activity(show);
    show_phase("starting");
    action();
}

SQL_FUNCTION(loadguard_loads_in_progress) {
    pg::ResultSet result(fcinfo);
    for (int i = 0; board != nullptr && i < MaxBackends; i++) {
        const Posting posting = read(board[i]);
        if (posting.pid == 0 || posting.database != MyDatabaseId || !may_read(posting.target)) continue;
        result.add(row_of(posting, static_cast<int64>(pg_atomic_read_u64(&board[i].rows_done))));
    }
    return 0;
}

}  // namespace loadguard
