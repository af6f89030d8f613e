#include "catalog/activity.hpp"

namespace loadguard {
namespace {

Activity current;
void (*current_watcher)(const Activity&) = nullptr;

void publish(const Activity& activity) {
    current = activity;
    if (current_watcher != nullptr) current_watcher(current);
}

struct RestoreActivity {
    Activity outer = current;
    ~RestoreActivity() { publish(outer); }
};

}  // namespace

void watch_activity(void (*watcher)(const Activity&)) { current_watcher = watcher; }

void in_phase(int64 load_id, Oid target, const char* phase, Action action) {
    const RestoreActivity restore;
    publish({load_id, target, phase, 0});
    action();
}

void count_rows_done(int64 rows) {
    publish({current.load_id, current.target, current.phase, current.rows_done + rows});
}

}  // namespace loadguard
