// When the oldest data in a load entered the warehouse, for loadguard.status.data_as_of.
#pragma once

#include "load/request.hpp"
#include "load/sources.hpp"

namespace loadguard {

// Nothing if it enters with this load: it comes from no registered table, and was not read by an earlier one.
std::optional<TimestampTz> data_as_of(const Job& job, const Request& request, const Sources& sources);

}  // namespace loadguard
