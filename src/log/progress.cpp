#include "log/progress.hpp"

namespace loadguard {
namespace {

Progress current;
void (*current_watcher)(const Progress&) = nullptr;

void publish(const Progress& progress) {
    current = progress;
    if (current_watcher != nullptr) current_watcher(current);
}

struct RestoreProgress {
    Progress outer = current;
    ~RestoreProgress() { publish(outer); }
};

}  // namespace

void watch_progress(void (*watcher)(const Progress&)) { current_watcher = watcher; }

void in_phase(int64 load_id, Oid target, const char* phase, Action action) {
    const RestoreProgress restore;
    publish({load_id, target, phase, 0});
    action();
}

void count_rows_done(int64 rows) {
    publish({current.load_id, current.target, current.phase, current.rows_done + rows});
}

}  // namespace loadguard
