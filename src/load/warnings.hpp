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
// The entry's load has discarded the held changes of these loads. Warns of each file whose rows are lost so.
std::vector<Error> discarded_files(const Job& job, const LogEntry& entry, const std::vector<int64>& loads);
Error source_read_again_after_resync(const Target& target);
Error file_skipped_while_paused(const Target& target);

}  // namespace loadguard
