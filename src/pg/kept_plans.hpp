// The plans of statements that a session runs again and again. Planning them would be most of a small load.
//
// The server's plan cache says when DDL has outdated one. A plan is also dropped when one of its tables has
// doubled or halved, as the best plan for an empty log is no good for a long one.
#pragma once

#include "pg/error.hpp"

extern "C" {
#include "utils/plancache.h"
}

namespace loadguard::pg {

// One run of a statement. Its plan stays for as long as this object does.
class KeptPlan {
public:
    // The identity has all that the plan depends on, beside the catalogs. Without one, nothing is kept.
    explicit KeptPlan(const std::string& identity);
    ~KeptPlan();
    KeptPlan(const KeptPlan&) = delete;
    KeptPlan& operator=(const KeptPlan&) = delete;

    // The plan, with its tables locked, or nullptr.
    PlannedStmt* find();

    // Whether the statement has come often enough to be offered.
    bool is_wanted() const;
    // Keeps a plan for any parameters, if that is as good as the one that was made for this run's. Call under
    // the settings for parsing and planning. The query is as it was before planning.
    void offer(const std::string& sql, ::Query* query, std::vector<Oid> types, QueryEnvironment* environment,
               const PlannedStmt* for_this_run);

    struct Entry;

private:
    Entry* entry_;
};

// DISCARD PLANS for all but the kept plans, which depend on nothing in the session.
void discard_other_plans();

}  // namespace loadguard::pg
