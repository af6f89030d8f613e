// Judging a load by its target's checks.
#pragma once

#include "catalog/checks.hpp"
#include "model/job.hpp"

namespace loadguard {

// To be locked with all else that the load reads.
std::vector<Oid> views_of(const std::vector<Check>& checks);

// Adds a result for each check. One that raises an error ends the load, with its name.
void run_checks(const Job& job, const Counts& counts, const std::vector<Check>& checks,
                const std::vector<CheckResult>& waivers, std::vector<CheckResult>& results);

// These quote counts, and never a row's values.
Strings check_failures(const LogEntry& entry);
std::vector<Error> check_warnings(const LogEntry& entry, bool is_held);

// The SQL that shows the rows of the first check that failed, if any did.
std::optional<std::string> failing_rows_sql(const LogEntry& entry);

}  // namespace loadguard
