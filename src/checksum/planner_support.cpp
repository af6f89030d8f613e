// Turns checksum(t) and checksum(ROW(a, b)) into checksum_of_values(a, b). Forming the row, only to take it
// apart again, would cost more than the checksum.
#include "pg/function.hpp"

extern "C" {
#include "catalog/pg_proc.h"
#include "nodes/makefuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"
#include "parser/parsetree.h"
#include "utils/syscache.h"
#include "utils/typcache.h"
}

namespace loadguard {
namespace {

bool has_outer_join(const Query* query) {
    for (int i = 0; i < list_length(query->rtable); i++) {
        const RangeTblEntry* entry = list_nth_node(RangeTblEntry, query->rtable, i);
        if (entry->rtekind == RTE_JOIN && entry->jointype != JOIN_INNER) return true;
    }
    return query->commandType == CMD_MERGE;
}

// A row that is missing has no checksum, unlike a row of NULLs.
bool is_row_that_is_always_there(const Var* var, const Query* query) {
    if (var->varattno != InvalidAttrNumber || var->varlevelsup != 0 || var->varno < 1 ||
        var->varno > list_length(query->rtable) || var->varno == query->resultRelation)
        return false;
    const RangeTblEntry* entry = rt_fetch(var->varno, query->rtable);
    return entry->rtekind == RTE_RELATION && entry->relkind != RELKIND_COMPOSITE_TYPE &&
           get_rel_type_id(entry->relid) == var->vartype && !has_outer_join(query);
}

List* columns_of(const Var* row) {
    TupleDesc description = lookup_rowtype_tupdesc_copy(row->vartype, -1);
    List* columns = NIL;
    for (int i = 0; i < description->natts; i++) {
        const FormData_pg_attribute* column = TupleDescAttr(description, i);
        if (column->attisdropped) continue;
        columns = lappend(columns, makeVar(row->varno, column->attnum, column->atttypid, column->atttypmod,
                                           column->attcollation, 0));
    }
    return columns;
}

// A row of a named type has a placeholder for each dropped column.
List* fields_of(const RowExpr* row) {
    if (row->row_typeid == RECORDOID) return list_copy(row->args);
    TupleDesc description = lookup_rowtype_tupdesc_copy(row->row_typeid, -1);
    List* fields = NIL;
    for (int i = 0; i < std::min(description->natts, list_length(row->args)); i++) {
        if (!TupleDescAttr(description, i)->attisdropped) fields = lappend(fields, list_nth(row->args, i));
    }
    return fields;
}

// NIL if the row must be formed after all.
List* values_of(const Node* row, const Query* query) {
    // The row may be what is grouped by, and then its values are not to be had.
    if (query->groupClause != NIL || query->groupingSets != NIL) return NIL;
    if (IsA(row, RowExpr)) return fields_of(reinterpret_cast<const RowExpr*>(row));
    const auto* var = reinterpret_cast<const Var*>(row);
    return IsA(row, Var) && is_row_that_is_always_there(var, query) ? columns_of(var) : NIL;
}

bool may_execute(Oid function) {
#if PG_VERSION_NUM >= 160000
    return object_aclcheck(ProcedureRelationId, function, GetUserId(), ACL_EXECUTE) == ACLCHECK_OK;
#else
    return pg_proc_aclcheck(function, GetUserId(), ACL_EXECUTE) == ACLCHECK_OK;
#endif
}

FuncExpr* simplify(const SupportRequestSimplify* request) {
    if (request->root == nullptr || request->root->parse == nullptr) return nullptr;
    const FuncExpr* call = request->fcall;
    List* values = values_of(static_cast<Node*>(linitial(call->args)), request->root->parse);
    if (values == NIL || list_length(values) > FUNC_MAX_ARGS) return nullptr;

    const Oid any = ANYOID;
    const Oid replacement = GetSysCacheOid3(
        PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum("checksum_of_values"),
        PointerGetDatum(buildoidvector(&any, 1)), ObjectIdGetDatum(get_func_namespace(call->funcid)));
    if (replacement == InvalidOid || !may_execute(replacement)) return nullptr;
    return makeFuncExpr(replacement, UUIDOID, values, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

}  // namespace

SQL_FUNCTION(loadguard_checksum_support) {
    const auto* request = reinterpret_cast<Node*>(PG_GETARG_POINTER(0));
    if (!IsA(request, SupportRequestSimplify)) return PointerGetDatum(nullptr);
    return PointerGetDatum(pg::call(simplify, reinterpret_cast<const SupportRequestSimplify*>(request)));
}

}  // namespace loadguard
