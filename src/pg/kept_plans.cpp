#include "pg/kept_plans.hpp"

#include <list>
#include <unordered_map>

#include "pg/fast_paths.hpp"

extern "C" {
#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "port/pg_bitutils.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
}

namespace loadguard::pg {

struct KeptPlan::Entry {
    void drop_plan() {
        if (source != nullptr) DropCachedPlan(std::exchange(source, nullptr));
        runs = 0;
    }

    std::string identity;
    CachedPlanSource* source = nullptr;
    // Of each table, when the plan was made.
    std::vector<int> magnitudes{};
    // Since it last had a plan, or was refused one.
    int runs = 0;
    bool was_refused = false;
    // More than one if a trigger runs the same statement.
    int users = 0;
};

namespace {

// A few dozen statements serve all targets, and a handful more serve each.
constexpr size_t kMostKept = 128, kLongestKept = 8192;
constexpr int kRunsBeforeKeeping = 4, kRunsAfterRefusal = 64;

// The most recently used first.
std::list<KeptPlan::Entry> kept_entries;
std::unordered_map<std::string_view, std::list<KeptPlan::Entry>::iterator> kept_by_identity;

KeptPlan::Entry* entry_for(const std::string& identity) {
    if (const auto known = kept_by_identity.find(identity); known != kept_by_identity.end()) {
        kept_entries.splice(kept_entries.begin(), kept_entries, known->second);
        return &kept_entries.front();
    }
    while (kept_entries.size() >= kMostKept && kept_entries.back().users == 0) {
        call([] { kept_entries.back().drop_plan(); });
        kept_by_identity.erase(kept_entries.back().identity);
        kept_entries.pop_back();
    }
    kept_entries.push_front({identity});
    kept_by_identity.emplace(kept_entries.front().identity, kept_entries.begin());
    return &kept_entries.front();
}

std::vector<RangeTblEntry*> tables_of(const PlannedStmt* plan) {
    std::vector<RangeTblEntry*> tables;
    for (RangeTblEntry* named : items<RangeTblEntry>(plan->rtable)) {
        if (named->rtekind != RTE_NAMEDTUPLESTORE && named->relid != InvalidOid) tables.push_back(named);
    }
    return tables;
}

std::vector<int> magnitudes_of(const std::vector<RangeTblEntry*>& tables) {
    std::vector<int> magnitudes;
    magnitudes.reserve(tables.size());
    for (const RangeTblEntry* named : tables) {
        magnitudes.push_back(call([&] {
            Relation table = table_open(named->relid, NoLock);
            const BlockNumber blocks = RelationGetNumberOfBlocks(table);
            table_close(table, NoLock);
            return pg_leftmost_one_pos32(blocks + 1);
        }));
    }
    return magnitudes;
}

// A plan is not told when the default of a domain changes.
bool has_domain_column(Oid relation) {
    return call([&] {
        Relation table = table_open(relation, NoLock);
        bool found = false;
        for (int i = 0; i < table->rd_att->natts && !found; i++)
            found = get_typtype(TupleDescAttr(table->rd_att, i)->atttypid) == TYPTYPE_DOMAIN;
        table_close(table, NoLock);
        return found;
    });
}

// Users' functions and views can be planned by the session's settings, and partitions are chosen by the
// values of the parameters. Another extension's plan is its own affair.
bool is_self_contained(const PlannedStmt* plan) {
    return plan->invalItems == NIL && !plan->dependsOnRole && !plan->transientPlan &&
           !plan->parallelModeNeeded && !IsA(plan->planTree, CustomScan) &&
           all_of(tables_of(plan), [](const RangeTblEntry* named) {
               return named->relkind == RELKIND_RELATION && !call(has_subclass, named->relid) &&
                      (named->rellockmode != RowExclusiveLock || !has_domain_column(named->relid));
           });
}

bool is_current(const CachedPlanSource* source) {
    return source != nullptr && source->is_valid && source->gplan != nullptr && source->gplan->is_valid;
}

PlannedStmt* plan_of(const CachedPlanSource* source) {
    return linitial_node(PlannedStmt, source->gplan->stmt_list);
}

}  // namespace

KeptPlan::KeptPlan(const std::string& identity)
    : entry_(!identity.empty() && takes_fast_path(identity.size() <= kLongestKept) ? entry_for(identity)
                                                                                   : nullptr) {
    if (entry_ != nullptr) entry_->users++;
}

KeptPlan::~KeptPlan() {
    if (entry_ != nullptr) entry_->users--;
}

PlannedStmt* KeptPlan::find() {
    if (entry_ == nullptr || entry_->users > 1) return nullptr;
    if (is_current(entry_->source)) {
        const std::vector<RangeTblEntry*> tables = tables_of(plan_of(entry_->source));
        // Waiting for a lock brings the news of any DDL.
        for (const RangeTblEntry* named : tables) call(LockRelationOid, named->relid, named->rellockmode);
        if (is_current(entry_->source) && magnitudes_of(tables) == entry_->magnitudes)
            return plan_of(entry_->source);
    }
    if (entry_->source != nullptr) call([&] { entry_->drop_plan(); });
    entry_->runs++;
    return nullptr;
}

bool KeptPlan::is_wanted() const {
    return entry_ != nullptr && entry_->users == 1 &&
           takes_fast_path(entry_->runs >= (entry_->was_refused ? kRunsAfterRefusal : kRunsBeforeKeeping));
}

void KeptPlan::offer(const std::string& sql, ::Query* query, std::vector<Oid> types,
                     QueryEnvironment* environment, const PlannedStmt* for_this_run) {
    entry_->runs = 0;
    entry_->was_refused = true;
    if (query->hasRowSecurity || !is_self_contained(for_this_run)) return;
    call([&] {
        RawStmt* statement = linitial_node(RawStmt, pg_parse_query(sql.c_str()));
        CachedPlanSource* source =
            CreateCachedPlan(statement, sql.c_str(), CreateCommandTag(statement->stmt));
        CompleteCachedPlan(source, lappend(NIL, query), nullptr, types.data(), count_of(types), nullptr,
                           nullptr, CURSOR_OPT_GENERIC_PLAN, false);
        SaveCachedPlan(source);
        entry_->source = source;
        ReleaseCachedPlan(GetCachedPlan(source, nullptr, nullptr, environment), nullptr);
    });
    // About the cost of reading a few pages, which is less than planning takes.
    constexpr Cost kNegligible = 20;
    const PlannedStmt* plan = plan_of(entry_->source);
    entry_->was_refused = list_length(entry_->source->gplan->stmt_list) != 1 || !is_self_contained(plan) ||
                          plan->planTree->total_cost > for_this_run->planTree->total_cost + kNegligible;
    if (entry_->was_refused) return call([&] { entry_->drop_plan(); });
    entry_->magnitudes = magnitudes_of(tables_of(plan));
}

void discard_other_plans() {
    std::vector<CachedPlanSource*> current;
    for (const KeptPlan::Entry& entry : kept_entries) {
        if (is_current(entry.source)) current.push_back(entry.source);
    }
    // This only clears flags, so no news of DDL can come before they are set again.
    call(ResetPlanCache);
    for (CachedPlanSource* source : current) source->is_valid = source->gplan->is_valid = true;
}

}  // namespace loadguard::pg
