#include "derive/nodes.hpp"

extern "C" {
#include "parser/parse_coerce.h"
}

namespace loadguard::derive {

List* list_of(const Nodes& nodes) {
    List* list = NIL;
    for (Node* node : nodes) list = pg::call(lappend, list, node);
    return list;
}

void walk(void* node, Callback<bool(Node*, int)> visit) {
    pg::walk_tree(as<Node>(node), pg::JoinAliases::Skipped, visit);
}

bool has_node(void* node, Callback<bool(Node*)> test) {
    bool found = false;
    walk(node, [&](Node* below, int) { return !(found = found || test(below)); });
    return found;
}

Nodes conjuncts(Node* condition) {
    if (condition == nullptr) return {};
    if (!is_andclause(condition)) return {condition};
    pg::call(check_stack_depth);
    Nodes parts;
    for (Node* part : pg::items<Node>(as<BoolExpr>(condition)->args)) append(parts, conjuncts(part));
    return parts;
}

Node* without_relabelling(Node* expression) {
    while (IsA(expression, RelabelType)) expression = as<Node>(as<RelabelType>(expression)->arg);
    return expression;
}

bool is_correlated(Query* query) {
    bool found = false;
    walk(query, [&](Node* node, int depth) {
        found = found || (IsA(node, Var) && static_cast<int>(as<Var>(node)->varlevelsup) >= depth);
        return !found;
    });
    return found;
}

pg::Field field_like(Node* expression) {
    return {"value", pg::call(exprType, expression), pg::call(exprTypmod, expression),
            pg::call(exprCollation, expression)};
}

Node* make_var(int relation, AttrNumber column, const pg::Field& type) {
    return as<Node>(pg::call(makeVar, relation, column, type.type, type.typmod, type.collation, 0));
}

Node* null_like(Node* expression) {
    const pg::Field type = field_like(expression);
    return as<Node>(pg::call(makeNullConst, type.type, type.typmod, type.collation));
}

Node* is_null(Node* expression) {
    auto* test = make_node<NullTest>(T_NullTest);
    test->arg = as<Expr>(expression);
    test->nulltesttype = IS_NULL;
    test->location = -1;
    return as<Node>(test);
}

Node* equals(Node* left, Node* right, Oid equality, Oid collation) {
    return as<Node>(pg::call(make_opclause, equality, BOOLOID, false, as<Expr>(left), as<Expr>(right),
                             InvalidOid, collation));
}

Node* is_same(Node* left, Node* right, Oid equality, Oid collation) {
    Node* distinct = equals(left, right, equality, collation);
    NodeSetTag(distinct, T_DistinctExpr);
    return as<Node>(pg::call(make_notclause, as<Expr>(distinct)));
}

OpExpr* sameness_in(Node* condition) {
    if (!is_notclause(condition)) return nullptr;
    Expr* negated = get_notclausearg(condition);
    return IsA(negated, DistinctExpr) ? as<OpExpr>(negated) : nullptr;
}

Node* call_of(Oid function, Oid type, const Nodes& arguments) {
    return as<Node>(pg::call(makeFuncExpr, function, type, list_of(arguments), InvalidOid, InvalidOid,
                             COERCE_EXPLICIT_CALL));
}

Node* cast_to(Node* expression, Oid type) {
    const Oid from = pg::call(exprType, expression);
    if (from == type) return expression;
    Node* cast = pg::call(coerce_to_target_type, nullptr, expression, from, type, -1, COERCION_ASSIGNMENT,
                          COERCE_IMPLICIT_CAST, -1);
    Assert(cast != nullptr);
    // Only the cast lacks one. Assigning them all again would forget the COLLATE clauses that were folded.
    if (pg::call(type_is_collatable, type) && cast != expression) {
        const Oid kept = pg::call(exprCollation, expression);
        pg::call(exprSetCollation, cast, kept != InvalidOid ? kept : pg::call(get_typcollation, type));
        pg::call(exprSetInputCollation, cast, kept);
    }
    return cast;
}

RangeTblEntry* store_entry(const char* name, const pg::RowStore& rows) {
    auto* entry = make_node<RangeTblEntry>(T_RangeTblEntry);
    entry->rtekind = RTE_NAMEDTUPLESTORE;
    entry->enrname = const_cast<char*>(name);
    entry->enrtuples = static_cast<double>(rows.size());
    entry->inFromCl = true;
    pg::call([&] {
        entry->eref = makeAlias(name, NIL);
        for (int i = 0; i < rows.description()->natts; i++) {
            Form_pg_attribute column = TupleDescAttr(rows.description(), i);
            entry->eref->colnames = lappend(entry->eref->colnames, makeString(NameStr(column->attname)));
            entry->coltypes = lappend_oid(entry->coltypes, column->atttypid);
            entry->coltypmods = lappend_int(entry->coltypmods, column->atttypmod);
            entry->colcollations = lappend_oid(entry->colcollations, column->attcollation);
        }
    });
    return entry;
}

int add_entry(Query* query, RangeTblEntry* entry) {
    query->rtable = pg::call(lappend, query->rtable, entry);
    return list_length(query->rtable);
}

void add_column(Query* query, Node* expression) {
    const auto number = static_cast<AttrNumber>(list_length(query->targetList) + 1);
    TargetEntry* column = pg::call(makeTargetEntry, as<Expr>(expression), number, nullptr, false);
    query->targetList = pg::call(lappend, query->targetList, column);
}

Node* reference_to(int entry) {
    auto* reference = make_node<RangeTblRef>(T_RangeTblRef);
    reference->rtindex = entry;
    return as<Node>(reference);
}

}  // namespace loadguard::derive
