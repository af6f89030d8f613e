// A target's checks, and what they found: loadguard.target_checks and loadguard.check_results.
#pragma once

#include "catalog/load_log.hpp"
#include "catalog/target.hpp"

namespace loadguard {

struct Check {
    std::string name;
    // Quoted and qualified. Like a source, it may be dropped and made again.
    std::string view;
    std::string view_owner;
    std::string severity;

    bool is_error() const { return severity == "error"; }
};

// By name. For a target without any, this runs no query.
std::vector<Check> read_checks(const Target& target);
Check require_check(const Target& target, const std::string& name);

// Adds the check, or replaces the one of its name.
void store_check(Target& target, const Check& check);
void forget_check(Target& target, const std::string& name);
void forget_checks(int64 target_id);

void write_check_results(int64 load_id, const std::vector<CheckResult>& results);
// What approving the load waives: the checks that it failed or waived, unless they have been redefined since.
std::vector<CheckResult> waivers_for(int64 load_id);

}  // namespace loadguard
