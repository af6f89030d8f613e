// The time between installing this library and ALTER EXTENSION UPDATE, when the extension's tables are older.
//
// Reading a target's registry row raises by itself then. These are for what does not start that way.
#pragma once

namespace loadguard {

bool is_catalog_old();
void require_current_catalog();
// For a background process, which must leave the queue as it is: says in the log why it does nothing.
bool waits_for_update();

}  // namespace loadguard
