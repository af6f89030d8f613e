// What loadguard.bookmark() answers while its own target's source is being read.
#pragma once

#include "pg/util.hpp"

namespace loadguard {

// Runs the action with that answer for the target. Returns whether anything asked.
bool with_bookmark(Oid target, TimestampTz bookmark, Action action);

}  // namespace loadguard
