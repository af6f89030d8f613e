#include "citus/horizon.hpp"

#include "catalog/horizon.hpp"
#include "pg/function.hpp"
#include "pg/query.hpp"

extern "C" {
#include "access/xact.h"
}

namespace loadguard {

// A transaction may have begun on a worker, or have ended here and still be prepared there. So this node is
// asked first: what ends here afterwards has been seen, and what ended before is seen on the worker, or has
// committed.
std::optional<TimestampTz> bookmark_horizon_of_cluster(std::optional<TimestampTz> until) {
    // A worker's snapshot may be older than anything that the worker can tell of.
    if (IsolationUsesXactSnapshot()) return std::nullopt;

    pg::catalog(
        "SELECT CASE WHEN success AND result <> '' THEN result::bigint END"
        " FROM run_command_on_workers('SELECT loadguard.settled_until()')",
        {}, [&](pg::Row row) { until = std::min(until, row.optional_int64(0)); });
    return until;
}

}  // namespace loadguard

SQL_FUNCTION(loadguard_settled_until) {
    const std::optional<TimestampTz> until = loadguard::bookmark_horizon();
    fcinfo->isnull = !until;
    return Int64GetDatum(until.value_or(0));
}
