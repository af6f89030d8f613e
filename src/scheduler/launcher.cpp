#include "scheduler/launcher.hpp"

#include <array>
#include <map>

#include "scheduler/dispatcher.hpp"
#include "scheduler/settings.hpp"
#include "scheduler/shared_memory.hpp"

extern "C" {
#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_database.h"
#include "pgstat.h"
#include "storage/proc.h"
#include "storage/spin.h"
}

namespace loadguard {
namespace {

constexpr int kLauncherRestartSeconds = 5;
constexpr int64 kNoSlotPauseUs = USECS_PER_SEC;
// Lets one visit end before the next takes another slot.
constexpr int64 kBetweenVisitsUs = 50 * 1000;

struct VisitRequest {
    Oid database;
    TimestampTz at;
};

// A request that does not fit is made up for by the next round.
struct Requests {
    std::array<VisitRequest, 64> items;
    size_t count;
};

struct Mailbox {
    slock_t lock;
    Latch* launcher;
    Requests requests;
};

Mailbox* mailbox = nullptr;

Requests collect_requests() {
    SpinLockAcquire(&mailbox->lock);
    mailbox->launcher = MyLatch;
    const Requests requests = std::exchange(mailbox->requests, {});
    SpinLockRelease(&mailbox->lock);
    return requests;
}

std::vector<Oid> open_databases() {
    constexpr int kBeingDropped = -2;
    std::vector<Oid> databases;
    in_transaction([&] {
        Relation catalog = pg::call(table_open, DatabaseRelationId, AccessShareLock);
        TableScanDesc scan = pg::call(table_beginscan_catalog, catalog, 0, nullptr);
        while (HeapTuple tuple = pg::call(heap_getnext, scan, ForwardScanDirection)) {
            const auto* database = reinterpret_cast<Form_pg_database>(GETSTRUCT(tuple));
            if (database->datallowconn && !database->datistemplate && database->datconnlimit != kBeingDropped)
                databases.push_back(database->oid);
        }
        pg::call(table_endscan, scan);
        pg::call(table_close, catalog, AccessShareLock);
    });
    return databases;
}

// Every database is visited in rounds, unasked, to purge and to find work that nobody attends.
TimestampTz round_after(TimestampTz instant) { return instant + int64{visit_interval_ms()} * 1000; }

class Launcher {
public:
    // Returns when there is more to do.
    TimestampTz step();

private:
    struct Visits {
        TimestampTz last_round = 0, requested = DT_NOEND;
        TimestampTz next() const { return std::min(round_after(last_round), requested); }
    };

    void update_calendar();
    void visit(Oid database, Visits& visits);

    std::map<Oid, Visits> calendar_;
    TimestampTz not_before_ = 0;
};

void Launcher::update_calendar() {
    const Requests requests = collect_requests();
    std::map<Oid, Visits> calendar;
    for (const Oid database : open_databases()) calendar[database] = calendar_[database];
    for (size_t i = 0; i < requests.count; i++) {
        const auto found = calendar.find(requests.items[i].database);
        if (found != calendar.end()) found->second.requested = requests.items[i].at;
    }
    calendar_ = std::move(calendar);
}

void Launcher::visit(Oid database, Visits& visits) {
    const TimestampTz now = GetCurrentTimestamp();
    const bool is_round = round_after(visits.last_round) <= now;
    const bool has_started = start_dispatcher(database, is_round).has_value();
    not_before_ = now + (has_started ? kBetweenVisitsUs : kNoSlotPauseUs);
    if (has_started) visits = {is_round ? now : visits.last_round, DT_NOEND};
}

TimestampTz Launcher::step() {
    update_calendar();
    const TimestampTz now = GetCurrentTimestamp();
    const auto first = std::min_element(calendar_.begin(), calendar_.end(), [](const auto& a, const auto& b) {
        return a.second.next() < b.second.next();
    });
    if (first == calendar_.end()) return round_after(now);
    const TimestampTz due = std::max(first->second.next(), not_before_);
    if (due > now) return due;
    visit(first->first, first->second);
    return not_before_;
}

}  // namespace

void preload_launcher() {
    reserve_shared_area({"pg_loadguard launcher", [] { return sizeof(Mailbox); },
                         [](void* memory) {
                             mailbox = static_cast<Mailbox*>(memory);
                             SpinLockInit(&mailbox->lock);
                         }});
    BackgroundWorker description = describe_process("launcher", {}, kLauncherRestartSeconds);
    pg::call(RegisterBackgroundWorker, &description);
}

bool has_launcher() { return mailbox != nullptr; }

void request_visit(TimestampTz at) {
    SpinLockAcquire(&mailbox->lock);
    Requests& requests = mailbox->requests;
    if (requests.count < requests.items.size()) requests.items[requests.count++] = {MyDatabaseId, at};
    Latch* launcher = mailbox->launcher;
    SpinLockRelease(&mailbox->lock);
    if (launcher != nullptr) SetLatch(launcher);
}

PROCESS_MAIN(loadguard_launcher_main) {
    begin_process();
    pgstat_report_activity(STATE_IDLE, nullptr);
    for (Launcher launcher;; reload_settings_if_asked()) nap(1 - milliseconds_since(launcher.step()));
}

}  // namespace loadguard
