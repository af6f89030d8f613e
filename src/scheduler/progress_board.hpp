// Showing how far loads have come: in loadguard.activity, and for a worker in pg_stat_activity.
#pragma once

#include "pg/util.hpp"

namespace loadguard {

void preload_progress_board();

// While the action runs, pg_stat_activity names the table and the phase of its load.
void showing_phases_of(const std::string& table_name, Action action);

}  // namespace loadguard
