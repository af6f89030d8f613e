#include "derive/scans.hpp"

#include <map>

#include "table/table_desc.hpp"

extern "C" {
#include "parser/parse_relation.h"
}

namespace loadguard::derive {
namespace {

constexpr int kMostScans = 500;
constexpr const char* kUnderLimit = "it is read under a LIMIT or OFFSET";

// Column 0 stands for all of them, as in a Var.
using Columns = std::set<AttrNumber>;

bool is_wanted(const Columns& wanted, int column) {
    return wanted.count(0) > 0 || wanted.count(static_cast<AttrNumber>(column)) > 0;
}

// What one query needs of its range table to give the wanted columns.
class Usage {
public:
    explicit Usage(Query* query) : query_(query) {}

    // Returns the subqueries in the expression.
    std::vector<SubLink*> add(void* expression) {
        std::vector<SubLink*> sublinks;
        walk(expression, [&](Node* node, int depth) {
            if (IsA(node, SubLink) && depth == 0) sublinks.push_back(as<SubLink>(node));
            if (IsA(node, Var) && static_cast<int>(as<Var>(node)->varlevelsup) == depth) note(as<Var>(node));
            return true;
        });
        return sublinks;
    }

    const Columns& of(int entry) { return columns_[entry]; }

private:
    void note(const Var* var) {
        if (!columns_[var->varno].insert(var->varattno).second) return;
        List* aliases = entry_of(query_, var->varno)->joinaliasvars;
        for (int i = 0; i < list_length(aliases); i++) {
            if (var->varattno == 0 || var->varattno == i + 1) add(list_nth(aliases, i));
        }
    }

    Query* query_;
    std::map<int, Columns> columns_;
};

// The expressions outside FROM and WHERE that can matter.
Nodes upper_expressions(Query* query, const Columns& wanted) {
    Nodes expressions = {query->havingQual, query->limitOffset, query->limitCount,
                         as<Node>(query->windowClause)};
    for (TargetEntry* entry : pg::items<TargetEntry>(query->targetList)) {
        if (is_wanted(wanted, entry->resno) || entry->ressortgroupref != 0 ||
            pg::call(expression_returns_set, as<Node>(entry->expr)))
            expressions.push_back(as<Node>(entry->expr));
    }
#if PG_VERSION_NUM >= 180000
    for (RangeTblEntry* entry : pg::items<RangeTblEntry>(query->rtable))
        expressions.push_back(as<Node>(entry->groupexprs));
#endif
    return expressions;
}

std::string why_all_is_affected(Query* query) {
    if (query->groupingSets != NIL) return "it is read under grouping sets";
    if (is_correlated(query)) return "";
    if (has_limit(query)) return kUnderLimit;
    if (aggregates_everything(query)) return "an aggregate reads the whole of it";
    const auto is_unpartitioned = [](const WindowClause* window) { return window->partitionClause == NIL; };
    if (query->hasWindowFuncs && any_of(pg::items<WindowClause>(query->windowClause), is_unpartitioned))
        return "a window without PARTITION BY reads the whole of it";
    return "";
}

bool keeps_every_row(Node* operation) {
    if (!IsA(operation, SetOperationStmt)) return true;
    const auto* set = as<SetOperationStmt>(operation);
    return set->op == SETOP_UNION && set->all && keeps_every_row(set->larg) && keeps_every_row(set->rarg);
}

Oid reader_of(const Query* query, RangeTblEntry* entry) {
#if PG_VERSION_NUM >= 160000
    const Oid role = pg::call(getRTEPermissionInfo, query->rteperminfos, entry)->checkAsUser;
#else
    const Oid role = entry->checkAsUser;
#endif
    return role != InvalidOid ? role : GetUserId();
}

// Each method is handed the Scan so far: what holds for every table below that point.
class ScanFinder {
public:
    void search(Query* query, const Columns& wanted, Scan above);

    bool is_overwhelmed() const {
        return count_of(scans) > kMostScans || queries_searched_ > 20 * kMostScans;
    }

    std::vector<Scan> scans;

private:
    void note_from(Node* from, Usage& usage);
    void search_from(Node** from, Usage& usage, const Scan& above);
    void search_entry(Node** reference, const Columns& wanted, Scan above);
    void search_with_query(const RangeTblEntry* entry, const Columns& wanted, Scan above);
    void search_sublinks(const std::vector<SubLink*>& sublinks, Node* place, const Scan& above);
    void search_operands(Node** operation, const Columns& wanted, const Scan& above);
    void add_scan(Node** reference, const Columns& wanted, Scan scan);
    Scan apart(Scan scan, Query* query);

    // The innermost is last.
    std::vector<Query*> queries_;
    int join_groups_ = 0, queries_searched_ = 0;
};

void ScanFinder::search(Query* query, const Columns& wanted, Scan above) {
    pg::call(check_stack_depth);
    queries_searched_++;
    if (is_overwhelmed()) return;
    if (above.affects_all.empty()) above.affects_all = why_all_is_affected(query);
    queries_.push_back(query);
    if (query->setOperations != nullptr) {
        const bool reads_all = !keeps_every_row(query->setOperations) || query->sortClause != NIL;
        search_operands(&query->setOperations, reads_all ? Columns{0} : wanted, above);
        // Only there can the operation itself have a subquery.
        above.affects_all = kUnderLimit;
    }
    Usage usage(query);
    std::vector<SubLink*> sublinks;
    for (Node* expression : upper_expressions(query, wanted)) append(sublinks, usage.add(expression));
    note_from(as<Node>(query->jointree), usage);
    search_from(reinterpret_cast<Node**>(&query->jointree), usage, above);
    search_sublinks(sublinks, nullptr, above);
    queries_.pop_back();
}

void ScanFinder::note_from(Node* from, Usage& usage) {
    usage.add(from);
    for (RangeTblEntry* entry : pg::items<RangeTblEntry>(queries_.back()->rtable)) {
        usage.add(computation_of(entry));
        if (entry->lateral) usage.add(entry->subquery);
    }
}

void ScanFinder::search_from(Node** from, Usage& usage, const Scan& above) {
    if (IsA(*from, RangeTblRef)) {
        const int number = as<RangeTblRef>(*from)->rtindex;
        search_sublinks(usage.add(computation_of(entry_of(queries_.back(), number))), *from, above);
        return search_entry(from, usage.of(number), above);
    }
    if (IsA(*from, FromExpr)) {
        List* items = as<FromExpr>(*from)->fromlist;
        for (int i = 0; i < list_length(items); i++)
            search_from(reinterpret_cast<Node**>(&list_nth_cell(items, i)->ptr_value), usage, above);
        return search_sublinks(usage.add(as<FromExpr>(*from)->quals), *from, above);
    }
    auto* join = as<JoinExpr>(*from);
    for (Node** side : {&join->larg, &join->rarg}) {
        Scan below = above;
        if (join->jointype == JOIN_FULL) below.join_group = ++join_groups_;
        if (join->jointype == (side == &join->larg ? JOIN_RIGHT : JOIN_LEFT)) below.can_drive = false;
        search_from(side, usage, below);
    }
    search_sublinks(usage.add(join->quals), *from, above);
}

void ScanFinder::search_entry(Node** reference, const Columns& wanted, Scan above) {
    RangeTblEntry* entry = entry_of(queries_.back(), as<RangeTblRef>(*reference)->rtindex);
    above.route.push_back({as<Node>(entry), *reference});
    above.is_behind_barrier = above.is_behind_barrier || entry->security_barrier;
    if (entry->rtekind == RTE_RELATION) add_scan(reference, wanted, above);
    if (entry->rtekind == RTE_CTE && !entry->self_reference) search_with_query(entry, wanted, above);
    if (entry->rtekind != RTE_SUBQUERY) return;
    search(entry->subquery, wanted, is_pulled_up(entry) ? above : apart(above, entry->subquery));
}

void ScanFinder::search_with_query(const RangeTblEntry* entry, const Columns& wanted, Scan above) {
    const std::vector<Query*> outer(queries_.begin(), queries_.end() - entry->ctelevelsup);
    const CommonTableExpr* with = find_with_query(outer.back(), entry);
    if (with->cterecursive) above.affects_all = "a recursive query reads it";
    const Override<std::vector<Query*>> at_definition(queries_, outer);
    auto* query = as<Query>(with->ctequery);
    search(query, with->cterecursive ? Columns{0} : wanted, apart(above, query));
}

void ScanFinder::search_sublinks(const std::vector<SubLink*>& sublinks, Node* place, const Scan& above) {
    for (SubLink* sublink : sublinks) {
        auto* query = as<Query>(sublink->subselect);
        Scan below = apart(above, query);
        below.route.push_back({as<Node>(sublink), place});
        search(query, sublink->subLinkType == EXISTS_SUBLINK ? Columns{} : Columns{0}, below);
    }
}

void ScanFinder::search_operands(Node** operation, const Columns& wanted, const Scan& above) {
    if (IsA(*operation, RangeTblRef)) {
        Query* query = entry_of(queries_.back(), as<RangeTblRef>(*operation)->rtindex)->subquery;
        return search_entry(operation, wanted, apart(above, query));
    }
    search_operands(&as<SetOperationStmt>(*operation)->larg, wanted, above);
    search_operands(&as<SetOperationStmt>(*operation)->rarg, wanted, above);
}

// For a query that is planned by itself. The outer row drives one that is correlated.
Scan ScanFinder::apart(Scan scan, Query* query) {
    scan.join_group = ++join_groups_;
    scan.can_drive = !is_correlated(query);
    return scan;
}

void ScanFinder::add_scan(Node** reference, const Columns& wanted, Scan scan) {
    scan.query = queries_.back();
    scan.entry = as<RangeTblEntry>(scan.route.back().into);
    scan.reference = reference;
    scan.reader = reader_of(scan.query, scan.entry);
    scan.columns = wanted;
    if (scan.columns.erase(0) > 0) {
        pg::with_scratch([&] {
            for (const Column& column : TableDesc(scan.table(), NoLock).columns)
                scan.columns.insert(column.number);
        });
    }
    scans.push_back(std::move(scan));
}

}  // namespace

std::optional<std::vector<Scan>> find_scans(Query* query) {
    ScanFinder finder;
    finder.search(query, {0}, {});
    return finder.is_overwhelmed() ? std::nullopt : std::optional(finder.scans);
}

RangeTblEntry* entry_of(const Query* query, int number) {
    return as<RangeTblEntry>(list_nth(query->rtable, number - 1));
}

Node* computation_of(const RangeTblEntry* entry) {
    if (entry->rtekind == RTE_FUNCTION) return as<Node>(entry->functions);
    if (entry->rtekind == RTE_VALUES) return as<Node>(entry->values_lists);
    return entry->rtekind == RTE_TABLEFUNC ? as<Node>(entry->tablefunc) : nullptr;
}

CommonTableExpr* find_with_query(const Query* owner, const RangeTblEntry* entry) {
    const std::vector<CommonTableExpr*> all = pg::items<CommonTableExpr>(owner->cteList);
    return *std::find_if(all.begin(), all.end(), [&](const CommonTableExpr* with) {
        return strcmp(with->ctename, entry->ctename) == 0;
    });
}

bool is_pulled_up(const RangeTblEntry* entry) {
    const Query* query = entry->subquery;
    return !entry->security_barrier && !query->hasAggs && !query->hasWindowFuncs && !query->hasTargetSRFs &&
           query->groupClause == NIL && query->havingQual == nullptr && query->sortClause == NIL &&
           query->distinctClause == NIL && query->setOperations == nullptr && query->cteList == NIL;
}

bool has_limit(const Query* query) { return query->limitCount != nullptr || query->limitOffset != nullptr; }

bool aggregates_everything(const Query* query) {
    return (query->hasAggs || query->havingQual != nullptr) && query->groupClause == NIL;
}

}  // namespace loadguard::derive
