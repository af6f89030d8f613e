// The launcher: the one lasting process, there only if the library is preloaded. It is connected to no
// database, and sends a dispatcher to each from time to time.
#pragma once

#include "pg/util.hpp"

namespace loadguard {

void preload_launcher();
bool has_launcher();

// Asks for a dispatcher in this database at that time.
void request_visit(TimestampTz at);

}  // namespace loadguard
