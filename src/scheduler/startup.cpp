// The scheduler's settings and, if the library is preloaded, its launcher.
#include "pg/startup.hpp"
#include "scheduler/launcher.hpp"
#include "scheduler/progress_board.hpp"
#include "scheduler/settings.hpp"

extern "C" {
#include "miscadmin.h"
}

namespace loadguard {
namespace {

const AtLibraryLoad start_scheduler([] {
    define_worker_settings();
    if (!process_shared_preload_libraries_in_progress || IsBinaryUpgrade) return;
    preload_launcher();
    preload_progress_board();
});

}  // namespace

}  // namespace loadguard
