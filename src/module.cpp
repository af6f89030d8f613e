// What the server looks for when it loads the library.
#include "pg/scope.hpp"

extern "C" {
#include "utils/guc.h"

#pragma GCC visibility push(default)
PG_MODULE_MAGIC;

void _PG_init();  // NOLINT(bugprone-reserved-identifier): the server's name
#pragma GCC visibility pop
}

void _PG_init() {
    loadguard::pg::entry([] {
        loadguard::pg::define_work_mem();
        loadguard::pg::call(MarkGUCPrefixReserved, "loadguard");
    });
}
