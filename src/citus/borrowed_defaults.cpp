#include "citus/borrowed_defaults.hpp"

#include "pg/function.hpp"
#include "pg/names.hpp"

extern "C" {
#include "access/xact.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_func.h"
#include "utils/fmgroids.h"
}

namespace loadguard {
namespace {

BorrowedDefaults* lender = nullptr;

void on_subtransaction(SubXactEvent event, SubTransactionId, SubTransactionId, void*) {
    if (lender != nullptr && (event == SUBXACT_EVENT_COMMIT_SUB || event == SUBXACT_EVENT_ABORT_SUB))
        lender->end_subtransaction(GetCurrentTransactionNestLevel(), event == SUBXACT_EVENT_COMMIT_SUB);
}

Expr* constant_of(const pg::Field& field, const std::string& packed) {
    const pg::Row value = Packer({field}).unpack(packed);
    return pg::call([&] {
        return reinterpret_cast<Expr*>(makeConst(field.type, field.typmod, field.collation,
                                                 get_typlen(field.type), value.values[0], value.nulls[0],
                                                 get_typbyval(field.type)));
    });
}

// CASE WHEN now() IS NOT NULL THEN value END. A constant that does not fit its column would fail the
// planning, where the default that it stands for fails only the rows that need it.
Expr* not_constant(Expr* value) {
    return pg::call([&] {
        NullTest* test = makeNode(NullTest);
        test->arg = reinterpret_cast<Expr*>(
            makeFuncExpr(F_NOW, TIMESTAMPTZOID, NIL, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL));
        test->nulltesttype = IS_NOT_NULL;
        CaseWhen* always = makeNode(CaseWhen);
        always->expr = reinterpret_cast<Expr*>(test);
        always->result = value;
        CaseExpr* choice = makeNode(CaseExpr);
        choice->casetype = exprType(reinterpret_cast<Node*>(value));
        choice->casecollid = exprCollation(reinterpret_cast<Node*>(value));
        choice->args = lappend(NIL, always);
        choice->defresult = value;
        return reinterpret_cast<Expr*>(choice);
    });
}

Expr* assigned_to(const Column& column, Expr* value) {
    return reinterpret_cast<Expr*>(pg::call(coerce_to_target_type, nullptr, reinterpret_cast<Node*>(value),
                                            column.base_type, column.type, column.typmod, COERCION_ASSIGNMENT,
                                            COERCE_IMPLICIT_CAST, -1));
}

Expr* call_of_next_default(const pg::Field& field, int position) {
    return pg::call([&] {
        constexpr Oid kArgumentTypes[] = {INT4OID, ANYELEMENTOID};
        List* name =
            lappend(lappend(NIL, makeString(pstrdup("loadguard"))), makeString(pstrdup("next_default")));
        List* arguments = lappend(
            NIL, makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(position), false, true));
        arguments = lappend(arguments, makeNullConst(field.type, -1, field.collation));
        return reinterpret_cast<Expr*>(makeFuncExpr(LookupFuncName(name, 2, kArgumentTypes, false),
                                                    field.type, arguments, field.collation, field.collation,
                                                    COERCE_EXPLICIT_CALL));
    });
}

}  // namespace

BorrowedDefaults::BorrowedDefaults(const std::vector<BorrowedDefault>& defaults, TableDesc& desc) {
    for (const BorrowedDefault& borrowed : defaults) {
        const int position = desc.position_of(borrowed.column);
        Column& column = desc.columns[position];
        const pg::Field field{column.name, column.base_type, -1, column.collation};
        if (!borrowed.value) drawn_.try_emplace(position, field);
        column.identity = borrowed.identity;
        Expr* value = borrowed.value ? not_constant(constant_of(field, *borrowed.value))
                                     : call_of_next_default(field, position);
        column.borrowed_default_sql = deparse(desc.relation, value);
        column.borrowed_default = assigned_to(column, value);
    }
}

void BorrowedDefaults::receive(Shard& shard) {
    for (auto& [position, drawn] : drawn_) {
        // In one order on every copy of a reference table.
        const std::string value = "v " + pg::type_sql(drawn.field.type, drawn.field.typmod);
        pg::Query(format("SELECT * FROM {} s", shard.transit_sql(default_rows(position), value)))
            .into(drawn.values);
    }
}

void BorrowedDefaults::lend(Action action) {
    static bool is_listening = false;
    if (!drawn_.empty() && !std::exchange(is_listening, true))
        pg::call(RegisterSubXactCallback, on_subtransaction, nullptr);
    const Override<BorrowedDefaults*> current(lender, this);
    action();
}

pg::Row BorrowedDefaults::next(int column, Oid type) {
    const auto found = drawn_.find(column);
    if (found == drawn_.end() || found->second.field.type != type)
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE, "no default of that column and type has been drawn");
    Drawn& drawn = found->second;
    if (drawn.used == drawn.values.size()) {
        throw Error(
            ERRCODE_FEATURE_NOT_SUPPORTED,
            format("a row needs the default of column \"{}\" before it can be drawn", drawn.field.name))
            .with_hint("Give the column a value in the source, and in the open rejects.");
    }
    const int level = GetCurrentTransactionNestLevel();
    if (drawn.marks.empty() || drawn.marks.back().level < level) drawn.marks.push_back({level, drawn.used});
    const pg::Row copy = pg::Row::allocate(1);
    const pg::Row value = drawn.values.at(drawn.used++);
    pg::call(pg::copy_values, copy, value, drawn.values.description());
    return copy;
}

void BorrowedDefaults::end_subtransaction(int level, bool is_committed) {
    for (auto& [position, drawn] : drawn_) {
        if (drawn.marks.empty() || drawn.marks.back().level < level) continue;
        const bool parent_has_mark =
            drawn.marks.size() > 1 && drawn.marks[drawn.marks.size() - 2].level == level - 1;
        if (!is_committed) drawn.used = drawn.marks.back().used;
        if (is_committed && !parent_has_mark) {
            drawn.marks.back().level--;
        } else {
            drawn.marks.pop_back();
        }
    }
}

SQL_FUNCTION(loadguard_next_default) {
    if (lender == nullptr || PG_ARGISNULL(0))
        throw Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                    "loadguard.next_default() can only be called by a load");
    const pg::Row value = lender->next(PG_GETARG_INT32(0), pg::call(get_fn_expr_argtype, fcinfo->flinfo, 1));
    fcinfo->isnull = value.nulls[0];
    return value.values[0];
}

}  // namespace loadguard
