#include "ddl/retyping.hpp"

#include "ddl/follow_columns.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "table/constraints.hpp"

extern "C" {
#include "executor/spi.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
}

namespace loadguard {
namespace {

std::vector<Var*> variables_in(Node* expression) {
    return pg::items<Var>(pg::call(pull_var_clause, expression, 0));
}

Node* without_casts(Node* node) {
    for (;;) {
        if (IsA(node, FuncExpr) && reinterpret_cast<FuncExpr*>(node)->funcformat != COERCE_EXPLICIT_CAST &&
            reinterpret_cast<FuncExpr*>(node)->funcformat != COERCE_IMPLICIT_CAST)
            return node;
        void* inner = IsA(node, FuncExpr)          ? linitial(reinterpret_cast<FuncExpr*>(node)->args)
                      : IsA(node, RelabelType)     ? reinterpret_cast<RelabelType*>(node)->arg
                      : IsA(node, CoerceViaIO)     ? reinterpret_cast<CoerceViaIO*>(node)->arg
                      : IsA(node, ArrayCoerceExpr) ? reinterpret_cast<ArrayCoerceExpr*>(node)->arg
                      : IsA(node, CoerceToDomain)  ? reinterpret_cast<CoerceToDomain*>(node)->arg
                                                   : nullptr;
        if (inner == nullptr) return node;
        node = static_cast<Node*>(inner);
    }
}

// Through SPI and read-only, as any user can pass any query. The other arguments are its parameters.
text* select_text(FunctionCallInfo fcinfo) {
    Oid types[FUNC_MAX_ARGS];
    Datum values[FUNC_MAX_ARGS];
    char nulls[FUNC_MAX_ARGS];
    for (int i = 1; i < PG_NARGS(); i++) {
        types[i - 1] = get_fn_expr_argtype(fcinfo->flinfo, i);
        values[i - 1] = PG_GETARG_DATUM(i);
        nulls[i - 1] = PG_ARGISNULL(i) ? 'n' : ' ';
    }
    MemoryContext callers_context = CurrentMemoryContext;
    SPI_connect();
    const int outcome = SPI_execute_with_args(TextDatumGetCString(PG_GETARG_DATUM(0)), PG_NARGS() - 1, types,
                                              values, nulls, true, 1);
    const bool has_row = outcome == SPI_OK_SELECT && SPI_processed > 0;
    const char* value = has_row ? SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1) : nullptr;
    MemoryContextSwitchTo(callers_context);
    text* result = value != nullptr ? cstring_to_text(value) : nullptr;
    SPI_finish();
    return result;
}

}  // namespace

Retyping::Retyping(const TableDesc& target, const std::string& column, Node* expression)
    : column_(column),
      new_type_(pg::type_sql(target.columns[target.position_of(column)].base_type, -1)),
      expression_(expression) {
    if (!has_using()) inputs_.push_back({InvalidAttrNumber, column});
    for (const Var* variable : variables_in(expression)) {
        const AttrNumber number = variable->varattno;
        if (any_of(inputs_, [&](const Input& input) { return input.number == number; })) continue;
        const auto found = std::find_if(target.columns.begin(), target.columns.end(),
                                        [&](const Column& own) { return own.number == number; });
        // The statement may have dropped it, or it is the whole row.
        if (found == target.columns.end()) give_up();
        inputs_.push_back({number, found == target.columns.end() ? "" : found->name});
    }
}

bool Retyping::is_cast() const {
    return !has_using() || (IsA(without_casts(expression_), Var) && !reads_other_columns());
}

bool Retyping::reads(const std::string& column) const {
    return any_of(inputs_, [&](const Input& input) { return input.name == column; });
}

bool Retyping::reads_other_columns() const {
    return any_of(inputs_, [&](const Input& input) { return input.name != column_; });
}

std::optional<std::string> Retyping::sql(const Target& target, Artefact artefact) const {
    if (!is_possible_) return std::nullopt;
    if (!has_using()) return pg::quote_name(artefact_column_name(artefact, column_));
    auto* copy = static_cast<Node*>(pg::call(copyObjectImpl, expression_));
    for (Var* variable : variables_in(copy)) {
        const auto input = std::find_if(inputs_.begin(), inputs_.end(), [&](const Input& known) {
            return known.number == variable->varattno;
        });
        const std::string name = artefact_column_name(artefact, input->name);
        if (!artefact_has(target, artefact, name)) return std::nullopt;
        variable->varattno = variable->varattnosyn =
            pg::call(get_attnum, target.artefact(artefact), name.c_str());
    }
    std::string sql;
    pg::with_scratch(
        [&] { sql = deparse(TableDesc(target.artefact(artefact), AccessShareLock).relation, copy); });
    return sql;
}

std::optional<std::string> Retyping::tolerant_sql(const Target& target, Artefact artefact) const {
    const std::optional<std::string> conversion = sql(target, artefact);
    if (!conversion) return std::nullopt;
    Strings parameters = {"NULL"}, values;
    for (const Input& input : inputs_) {
        const std::string name = pg::quote_name(artefact_column_name(artefact, input.name));
        values.push_back(name);
        parameters.push_back(format("${} AS {}", count_of(values), name));
    }
    if (values.empty()) values.emplace_back("0");
    const std::string query =
        format("SELECT ({})::{} FROM (SELECT {}) t", *conversion, new_type_, join(parameters));
    return format("loadguard.text_or_null({}, {})", pg::quote_text(query), join(values));
}

SQL_FUNCTION(loadguard_text_or_null) {
    text* result = nullptr;
    const bool has_failed =
        PG_ARGISNULL(0) ||
        pg::attempt_on_data([&] { result = pg::call(select_text, fcinfo); }, &Error::could_be_bad_input);
    fcinfo->isnull = has_failed || result == nullptr;
    return PointerGetDatum(result);
}

}  // namespace loadguard
