// The server settings of the workers.
#pragma once

#include "pg/util.hpp"

namespace loadguard {

void define_worker_settings();

int max_workers();
int slot_timeout_ms();
int visit_interval_ms();
// An interval, as text. Nothing means for ever.
std::optional<std::string> log_retention();

}  // namespace loadguard
