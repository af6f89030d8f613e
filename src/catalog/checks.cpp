#include "catalog/checks.hpp"

#include "pg/names.hpp"

namespace loadguard {

std::vector<Check> read_checks(const Target& target) {
    std::vector<Check> checks;
    if (!target.has_checks) return checks;
    pg::catalog(
        "SELECT check_name, check_view, view_owner::text, severity FROM loadguard.target_checks"
        " WHERE target_id = $1 ORDER BY check_name COLLATE \"C\"",
        {target.id}, [&](pg::Row row) {
            checks.push_back({row.as_text(0), row.as_text(1), row.as_text(2), row.as_text(3)});
        });
    return checks;
}

Check require_check(const Target& target, const std::string& name) {
    for (const Check& check : read_checks(target)) {
        if (check.name == name) return check;
    }
    throw Error(ERRCODE_UNDEFINED_OBJECT, format("{} has no check \"{}\"", target.name, name))
        .with_hint("Find its name in loadguard.checks.");
}

void store_check(Target& target, const Check& check) {
    pg::catalog(
        "INSERT INTO loadguard.target_checks AS c VALUES ($1, $2, $3, $4, $5, clock_timestamp())"
        " ON CONFLICT (target_id, check_name) DO UPDATE SET check_view = $3, view_owner = $4, severity = $5,"
        " defined_at = CASE WHEN (c.check_view, c.severity) = ($3, $5) THEN c.defined_at"
        " ELSE excluded.defined_at END",
        {target.id, check.name, check.view, check.view_owner, check.severity});
    store(target, "has_checks", true);
}

void forget_check(Target& target, const std::string& name) {
    pg::catalog("DELETE FROM loadguard.target_checks WHERE target_id = $1 AND check_name = $2",
                {target.id, name});
    store(target, "has_checks", !read_checks(target).empty());
}

void forget_checks(int64 target_id) {
    pg::catalog("DELETE FROM loadguard.target_checks WHERE target_id = $1", {target_id});
}

void write_check_results(int64 load_id, const std::vector<CheckResult>& results) {
    constexpr const char* kOutcomes[] = {"passed", "failed", "warned", "waived"};
    for (const CheckResult& result : results) {
        pg::catalog("INSERT INTO loadguard.check_results VALUES ($1, $2, $3, $4, $5)",
                    {load_id,
                     result.name,
                     kOutcomes[static_cast<int>(result.outcome)],
                     result.failing_rows,
                     {INTERVALOID, interval_datum(result.duration), false}});
    }
}

std::vector<CheckResult> waivers_for(int64 load_id) {
    std::vector<CheckResult> waivers;
    pg::catalog(
        "SELECT check_name, failing_rows FROM loadguard.check_results JOIN loadguard.loads USING (load_id)"
        " JOIN loadguard.target_checks USING (target_id, check_name)"
        " WHERE load_id = $1 AND outcome IN ('failed', 'waived') AND defined_at <= ended_at",
        {load_id}, [&](pg::Row row) {
            waivers.push_back({row.as_text(0), CheckResult::Outcome::Waived, row.optional_int64(1)});
        });
    return waivers;
}

}  // namespace loadguard
