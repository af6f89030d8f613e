// The end of a stopped load's message: how to review its change, and how to let it in.
#pragma once

#include "load/request.hpp"
#include "load/stability.hpp"

namespace loadguard {

std::string next_step(const Request& request, const Target& target, const LogEntry& entry,
                      const Instability& instability, const Strings& added_columns);

}  // namespace loadguard
