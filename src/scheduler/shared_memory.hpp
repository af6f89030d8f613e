// Shared memory, which only a preloaded library can have.
#pragma once

#include "pg/util.hpp"

namespace loadguard {

struct SharedArea {
    const char* name;
    size_t (*size)();
    // Given zeroed memory when the server starts, and again after a crash.
    void (*attach)(void* memory);
};

// Only while the library is being preloaded.
void reserve_shared_area(const SharedArea& area);

}  // namespace loadguard
