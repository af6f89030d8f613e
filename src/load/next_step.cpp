#include "load/next_step.hpp"

#include "load/checking.hpp"

namespace loadguard {

namespace {

std::string how_to_review(const Request& request, const Target& target, const LogEntry& entry,
                          const Instability& instability) {
    const std::string approve = format("SELECT * FROM loadguard.approve({});", entry.load_id);
    if (const std::optional<std::string> rows = failing_rows_sql(entry))
        return format("See them with: {} If they are right, run: {}", *rows, approve);
    if (!instability.can_be_forced)
        return "Check the source: force never empties a table for an empty extract. If that is meant, run: " +
               approve;
    return format(
        "See why with: SELECT * FROM loadguard.diff_summary({}); or loadguard.diff({}) for each row. If it "
        "is right, run: {} To load the source afresh instead, run: {}",
        entry.load_id, entry.load_id, approve, request.forced_sql(target));
}

}  // namespace

std::string next_step(const Request& request, const Target& target, const LogEntry& entry,
                      const Instability& instability, const Strings& added_columns) {
    const std::string review = how_to_review(request, target, entry, instability);
    return added_columns.empty() ? review
                                 : format("It needs new columns: {}. {}", join(added_columns), review);
}

}  // namespace loadguard
