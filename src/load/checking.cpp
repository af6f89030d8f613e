#include "load/checking.hpp"

#include "load/check_view.hpp"
#include "pg/names.hpp"

namespace loadguard {
namespace {

using CheckOutcome = CheckResult::Outcome;

Error in_check(Error error, const Check& check) {
    error.message = format("check \"{}\" could not be run: {}", check.name, error.message);
    return error;
}

void run_check(const Job& job, const Counts& counts, const Check& check, CheckResult& result) {
    const TimestampTz start = GetCurrentTimestamp();
    try {
        result.failing_rows = read_check(job, counts, check, job.desc.owner, [](pg::Row) {});
    } catch (const Error& error) {
        result.duration = GetCurrentTimestamp() - start;
        throw in_check(error, check);
    }
    result.duration = GetCurrentTimestamp() - start;
    result.outcome = result.failing_rows == 0 ? CheckOutcome::Passed
                     : check.is_error()       ? CheckOutcome::Failed
                                              : CheckOutcome::Warned;
}

std::string finding_of(const CheckResult& result) {
    return format("check \"{}\" found {}", result.name, counted(result.failing_rows.value_or(0), "row"));
}

std::string rows_sql(const CheckResult& result, int64 load_id) {
    return format("SELECT * FROM loadguard.failing_rows({}, {});", load_id, pg::quote_text(result.name));
}

}  // namespace

std::vector<Oid> views_of(const std::vector<Check>& checks) {
    std::vector<Oid> views;
    views.reserve(checks.size());
    for (const Check& check : checks) views.push_back(pg::find_relation(check.view));
    return views;
}

void run_checks(const Job& job, const Counts& counts, const std::vector<Check>& checks,
                const std::vector<CheckResult>& waivers, std::vector<CheckResult>& results) {
    for (const Check& check : checks) {
        const auto waiver = std::find_if(waivers.begin(), waivers.end(), [&](const CheckResult& waived) {
            return waived.name == check.name;
        });
        results.push_back(
            waiver != waivers.end() ? *waiver : CheckResult{check.name, CheckOutcome::Failed, std::nullopt});
        if (waiver == waivers.end()) run_check(job, counts, check, results.back());
    }
}

Strings check_failures(const LogEntry& entry) {
    Strings failures;
    for (const CheckResult& result : entry.checks) {
        if (result.outcome == CheckOutcome::Failed) failures.push_back(finding_of(result));
    }
    return failures;
}

std::vector<Error> check_warnings(const LogEntry& entry, bool is_held) {
    std::vector<Error> warnings;
    for (const CheckResult& result : entry.checks) {
        if (result.outcome != CheckOutcome::Warned) continue;
        const std::string hint =
            is_held
                ? "See them with: " + rows_sql(result, entry.load_id)
                : format("To see them, SET loadguard.checked_load = {} and read its view.", entry.load_id);
        warnings.push_back(
            Error(ERRCODE_WARNING, format("{} in {}, and only warns", finding_of(result), entry.table_name))
                .with_hint(hint));
    }
    return warnings;
}

std::optional<std::string> failing_rows_sql(const LogEntry& entry) {
    for (const CheckResult& result : entry.checks) {
        if (result.outcome == CheckOutcome::Failed) return rows_sql(result, entry.load_id);
    }
    return std::nullopt;
}

}  // namespace loadguard
