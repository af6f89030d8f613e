#include "source/filtered_table.hpp"

#include "pg/names.hpp"
#include "pg/view_query.hpp"

extern "C" {
#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "storage/lmgr.h"
#include "utils/regproc.h"
}

namespace loadguard {
namespace {

Error not_a_filter(Oid view, const std::string& reason) {
    return Error(ERRCODE_WRONG_OBJECT_TYPE,
                 format("cannot consume through {}, as it {}", pg::qualified_name(view), reason))
        .with_hint(
            "A view over consume_table may only compute columns, and filter rows by their own values. Change "
            "the view, or reset consume_table.");
}

// The range table index of what the query selects from, or 0 unless that is one item.
int only_item_of(const Query* query) {
    if (list_length(query->jointree->fromlist) != 1) return 0;
    const Node* item = static_cast<Node*>(linitial(query->jointree->fromlist));
    return IsA(item, RangeTblRef) ? reinterpret_cast<const RangeTblRef*>(item)->rtindex : 0;
}

// nullptr if each row of the query is one row of the item that it selects from.
const char* why_not_row_by_row(const Query* query) {
    if (query->setOperations != nullptr) return "has UNION, INTERSECT or EXCEPT";
    if (query->cteList != NIL) return "has WITH";
    if (query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL ||
        query->havingQual != nullptr)
        return "has an aggregate or GROUP BY";
    if (query->hasWindowFuncs) return "has a window function";
    if (query->distinctClause != NIL) return "has DISTINCT";
    if (query->limitCount != nullptr || query->limitOffset != nullptr) return "has LIMIT or OFFSET";
    if (query->hasTargetSRFs) return "has a set-returning function";
    if (query->rowMarks != NIL) return "has FOR UPDATE or FOR SHARE";
    if (query->jointree->fromlist == NIL) return "reads no table";
    if (only_item_of(query) == 0) return "has a join";
    const RangeTblEntry* item = rt_fetch(only_item_of(query), query->rtable);
    if (item->rtekind != RTE_RELATION && item->rtekind != RTE_SUBQUERY) return "reads no table";
    return item->tablesample != nullptr ? "has TABLESAMPLE" : nullptr;
}

// Puts the query's expressions in place of the columns of the item that stands for it.
Node* in_terms_of(const Query* query, RangeTblEntry* item, Node* expression) {
    bool has_subquery = false;
    return pg::call([&] {
        return ReplaceVarsFromTargetList(expression, 1, 0, item, query->targetList,
#if PG_VERSION_NUM >= 180000
                                         0,
#endif
                                         REPLACEVARS_REPORT_ERROR, 0, &has_subquery);
    });
}

// Behind a security barrier, the outer filter must not meet a row that the inner one hides. Call in a gate.
Node* both_filters(Node* inner, Node* outer, bool is_barrier) {
    if (!is_barrier || inner == nullptr || outer == nullptr) return make_and_qual(inner, outer);
    CaseWhen* when = makeNode(CaseWhen);
    when->expr = reinterpret_cast<Expr*>(inner);
    when->result = reinterpret_cast<Expr*>(outer);
    CaseExpr* guarded = makeNode(CaseExpr);
    guarded->casetype = BOOLOID;
    guarded->args = lappend(NIL, when);
    guarded->defresult = reinterpret_cast<Expr*>(makeBoolConst(false, false));
    return reinterpret_cast<Node*>(guarded);
}

// The server's own stable functions, such as now() and casts, depend only on the transaction and its
// settings, but for those that are not parallel safe. Another, such as loadguard.bookmark(), may depend on
// anything.
bool note_if_unrepeatable(Oid function, void* found) {
    const char volatility = func_volatile(function);
    if (volatility == PROVOLATILE_IMMUTABLE ||
        (volatility == PROVOLATILE_STABLE && function < FirstNormalObjectId &&
         func_parallel(function) == PROPARALLEL_SAFE))
        return false;
    *static_cast<Oid*>(found) = function;
    return true;
}

void require_repeatable(Oid view, Node* expression) {
    pg::walk_expression(expression, [&](const Node* node) {
        if (IsA(node, SubLink)) throw not_a_filter(view, "chooses rows by a subquery");
        if (IsA(node, Var) && reinterpret_cast<const Var*>(node)->varattno < 0)
            throw not_a_filter(view, "chooses rows by a system column");
        Oid function = InvalidOid;
        if (!pg::call(check_functions_in_node, const_cast<Node*>(node), note_if_unrepeatable, &function))
            return;
        throw not_a_filter(
            view, format("chooses rows by {}, which is not immutable", pg::call(format_procedure, function)));
    });
}

}  // namespace

FilteredTable::FilteredTable(Oid source, const Column* source_column) : table(source) {
    if (const Column* of = source_column; of != nullptr)
        column =
            reinterpret_cast<Node*>(pg::call(makeVar, 1, of->number, of->type, of->typmod, of->collation, 0));
    RangeTblEntry* item = pg::call([] { return makeNode(RangeTblEntry); });
    item->relid = source;
    std::vector<Oid> met = {source};
    // Each turn goes down by one view or subquery.
    while (item->rtekind == RTE_SUBQUERY || pg::relation_kind(item->relid) == RELKIND_VIEW) {
        const bool is_view = item->rtekind == RTE_RELATION;
        Query* query = is_view ? pg::view_query(item->relid) : item->subquery;
        if (const char* reason = why_not_row_by_row(query)) throw not_a_filter(source, reason);
        const int index = only_item_of(query);
        pg::call(ChangeVarNodes, reinterpret_cast<Node*>(query->targetList), index, 1, 0);
        pg::call(ChangeVarNodes, query->jointree->quals, index, 1, 0);
        filter = pg::call(both_filters, query->jointree->quals, in_terms_of(query, item, filter),
                          is_view && pg::is_security_barrier(item->relid));
        column = in_terms_of(query, item, column);

        item = rt_fetch(index, query->rtable);
        if (item->rtekind != RTE_RELATION) continue;
        if (contains(met, item->relid)) throw not_a_filter(source, "reads itself");
        met.push_back(item->relid);
        pg::call(LockRelationOid, item->relid, AccessShareLock);
        table = item->relid;
        with_children = item->inh;
    }
    require_repeatable(source, filter);
    require_repeatable(source, column);
}

}  // namespace loadguard
