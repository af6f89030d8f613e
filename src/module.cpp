// What the server looks for when it loads the library.
#include "pg/scope.hpp"
#include "worker/launcher.hpp"
#include "worker/progress_board.hpp"
#include "worker/settings.hpp"

extern "C" {
#include "utils/guc.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init();  // NOLINT(bugprone-reserved-identifier): the server's name
}

void _PG_init() {
    loadguard::pg::entry([] {
        loadguard::pg::define_work_mem();
        loadguard::define_worker_settings();
        loadguard::pg::call(MarkGUCPrefixReserved, "loadguard");
        if (!process_shared_preload_libraries_in_progress || IsBinaryUpgrade) return;
        loadguard::preload_launcher();
        loadguard::preload_progress_board();
    });
}
