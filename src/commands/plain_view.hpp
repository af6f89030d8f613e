// Whether what a view shows can depend on who reads it.
#pragma once

#include "pg/error.hpp"

namespace loadguard {

// True only if it is sure: no view under it has its reader's rights, and all its functions are the server's
// own immutable ones, or loadguard.current_load().
bool shows_all_readers_the_same(Oid view);

}  // namespace loadguard
