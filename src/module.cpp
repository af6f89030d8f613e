// What the server looks for when it loads the library.
#include "pg/scope.hpp"
#include "pg/startup.hpp"

extern "C" {
#include "utils/guc.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init();  // NOLINT(bugprone-reserved-identifier): the server's name
}

void _PG_init() {
    loadguard::pg::entry([] {
        loadguard::pg::define_work_mem();
        for (const auto action : loadguard::AtLibraryLoad::actions()) action();
        loadguard::pg::call(MarkGUCPrefixReserved, "loadguard");
    });
}
