// What a load that has run to its end has to tell its caller.
#pragma once

#include "catalog/load_log.hpp"
#include "model/job.hpp"

namespace loadguard {

std::vector<Error> warnings_of(const Job& job, const Tally& tally);
std::string stale_rows_note(const Target& target, const Tally& tally);
// Of an unlogged target after a crash: a notice, or one more warning where its rows will not come back.
void report_restart(const Target& target, std::vector<Error>& warnings);
Error lost_rows_not_read_again(const Target& target);
Error deletes_not_looked_up(const Target& target);
// For those of the loads, whose held changes the entry's load has discarded, that nothing else makes up for.
std::vector<Error> discarded_files(const Target& target, const LogEntry& entry,
                                   const std::vector<int64>& loads);
Error file_skipped_while_paused(const Target& target);

}  // namespace loadguard
