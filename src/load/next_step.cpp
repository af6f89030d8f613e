#include "load/next_step.hpp"

#include "load/checking.hpp"

namespace loadguard {

std::string next_step(const Request& request, const Target& target, const LogEntry& entry,
                      const Instability& instability, const Strings& added_columns) {
    const std::string approve = format("SELECT * FROM loadguard.approve({});", entry.load_id);
    if (const std::optional<std::string> rows = failing_rows_sql(entry)) {
        const std::string columns =
            added_columns.empty()
                ? ""
                : format("It needs new columns, so there is no diff to see: {}. ", join(added_columns));
        return format("{}See {} with: {} If they are right, run: {}", columns,
                      columns.empty() ? "them" : "the check's rows", *rows, approve);
    }
    if (!added_columns.empty()) {
        return format("It needs new columns, so there is no diff to see: {}. {}", join(added_columns),
                      instability.can_be_forced ? "If it is right, run: " + approve : "Check the source.");
    }
    if (!instability.can_be_forced)
        return "Check the source: force never empties a table for an empty extract. If that is meant, run: " +
               approve;
    return format(
        "See why with: SELECT * FROM loadguard.diff_summary({}); or loadguard.diff({}) for each row. If it "
        "is right, run: {} To load the source afresh instead, run: {}",
        entry.load_id, entry.load_id, approve, request.forced_sql(target));
}

}  // namespace loadguard
