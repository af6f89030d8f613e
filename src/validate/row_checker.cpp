#include "validate/row_checker.hpp"

#include "table/constraints.hpp"

extern "C" {
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
}

namespace loadguard {
namespace {

// A copy of the description has no constraints, so a virtual column reads like any other.
TupleTableSlot* slot_for(Relation relation) {
    TupleTableSlot* slot = pg::virtual_slot(pg::call(CreateTupleDescCopy, RelationGetDescr(relation)));
    pg::call(ExecStoreAllNullTuple, slot);
    slot->tts_tableOid = RelationGetRelid(relation);
    return slot;
}

// What an index computes from a row, as one expression. Call inside a gate.
Expr* index_computation(Relation index) {
    List* expressions = RelationGetIndexExpressions(index);
    List* predicate = RelationGetIndexPredicate(index);
    if (expressions == NIL && predicate == NIL) return nullptr;
    List* tests = NIL;
    for (int i = 0; i < list_length(expressions); i++) {
        NullTest* test = makeNode(NullTest);
        test->arg = static_cast<Expr*>(list_nth(expressions, i));
        test->nulltesttype = IS_NULL;
        tests = lappend(tests, test);
    }
    // CASE, as the expressions are computed only for the rows that a partial index covers.
    CaseWhen* covered = makeNode(CaseWhen);
    covered->expr = make_ands_explicit(predicate);
    covered->result =
        tests == NIL ? reinterpret_cast<Expr*>(makeBoolConst(true, false)) : make_orclause(tests);
    CaseExpr* computation = makeNode(CaseExpr);
    computation->casetype = BOOLOID;
    computation->args = lappend(NIL, covered);
    computation->defresult = reinterpret_cast<Expr*>(makeBoolConst(true, false));
    return reinterpret_cast<Expr*>(computation);
}

Expr* null_of_domain(const Column& column) {
    CoerceToDomain* coercion = pg::call([] { return makeNode(CoerceToDomain); });
    coercion->arg = reinterpret_cast<Expr*>(
        pg::call(makeNullConst, column.base_type, column.base_typmod, column.collation));
    coercion->resulttype = column.type;
    coercion->resulttypmod = -1;
    return reinterpret_cast<Expr*>(coercion);
}

}  // namespace

std::optional<Violation> missing_value(const TableDesc& desc, const Positions& columns, pg::Row row,
                                       const char* role) {
    for (const int column : columns) {
        if (row.nulls[column])
            return Violation{Reason::Existence, format("{} \"{}\" is NULL", role, desc.columns[column].name)};
    }
    return std::nullopt;
}

RowChecker::RowChecker(const TableDesc& desc, TableReader& table, const ColumnSet& written)
    : desc_(desc), table_(table), executor_(pg::call(CreateExecutorState)), slot_(slot_for(desc.relation)) {
    for (int column = 0; column < desc.width(); column++) {
        if (desc.columns[column].not_null) not_null_.push_back(column);
    }
    prepare_defaults(written);
    // The rules of partitions are prepared when a row first needs them.
    const auto has_expressions = [](const PartitionRules& rules) {
        return !rules.checks.empty() || !rules.index_expressions.empty();
    };
    evaluates_ = !defaults_.empty() || !generated_.empty() || desc.is_partitioned() ||
                 has_expressions(rules_of(table.only_partition()));
}

RowChecker::Expression RowChecker::prepare(std::string label, Relation relation, Expr* expression,
                                           int column) {
    return {std::move(label), pg::call(ExecPrepareExpr, expression, executor_),
            columns_read(desc_, relation, reinterpret_cast<Node*>(expression)), column};
}

void RowChecker::prepare_defaults(const ColumnSet& written) {
    for (int position = 0; position < desc_.width(); position++) {
        const Column& column = desc_.columns[position];
        if (is_row_column(column.name)) continue;
        Expr* value = desc_.default_of(position);
        if (value == nullptr && column.type != column.base_type) value = null_of_domain(column);
        if (value == nullptr) continue;
        // Computing a volatile default just to check it would use up a sequence, and give another value.
        if (!written.has(position) && pg::call(contain_volatile_functions, reinterpret_cast<Node*>(value))) {
            unknown_.add(position);
            continue;
        }
        const std::string label =
            format("the {} of column \"{}\"", column.generated ? "expression" : "default", column.name);
        (column.generated ? generated_ : defaults_)
            .push_back(prepare(label, desc_.relation, value, position));
    }
    for (const Expression& generated : generated_) {
        if (unknown_.has_any(generated.reads)) unknown_.add(generated.column);
    }
}

RowChecker::PartitionRules RowChecker::prepare_rules(const Partition& partition) {
    Relation relation = partition.relation;
    PartitionRules rules{slot_for(relation), {}, {}, {}};
    for (int column = 0; column < desc_.width(); column++) {
        const bool not_null =
            TupleDescAttr(RelationGetDescr(relation), partition.attribute_of[column])->attnotnull;
        if (not_null && !desc_.columns[column].not_null) rules.not_null.push_back(column);
    }
    const TupleConstr* constraints = pg::call(CreateTupleDescCopyConstr, RelationGetDescr(relation))->constr;
    for (int i = 0; constraints != nullptr && i < constraints->num_check; i++) {
        const ConstrCheck& check = constraints->check[i];
        if (!pg::is_enforced(check)) continue;
        auto* condition = static_cast<Expr*>(pg::call(stringToNode, check.ccbin));
        rules.checks.push_back(prepare(format("check constraint \"{}\"", check.ccname), relation, condition));
    }
    for_each_index(relation, [&](Relation index) {
        if (Expr* computation = pg::call(index_computation, index)) {
            rules.index_expressions.push_back(
                prepare(format("index \"{}\"", RelationGetRelationName(index)), relation, computation));
        }
    });
    return rules;
}

const RowChecker::PartitionRules& RowChecker::rules_of(const Partition& partition) {
    const Oid id = RelationGetRelid(partition.relation);
    if (rules_.count(id) == 0)
        pg::in_context(executor_->es_query_cxt, [&] { rules_.emplace(id, prepare_rules(partition)); });
    return rules_.at(id);
}

Positions RowChecker::with_inputs(Positions columns) const {
    for (const Expression& generated : generated_) {
        if (contains(columns, generated.column)) append(columns, generated.reads);
    }
    return columns;
}

Datum RowChecker::evaluate(const Expression& expression, TupleTableSlot* slot, bool& is_null) {
    evaluating_ = &expression;
    const Datum value = pg::call([&] {
        ExprContext* context = GetPerTupleExprContext(executor_);
        context->ecxt_scantuple = slot;
        return ExecEvalExprSwitchContext(expression.state, context, &is_null);
    });
    evaluating_ = nullptr;
    return value;
}

void RowChecker::fill(pg::Row row, const ColumnSet* given) {
    for (const Expression& value : defaults_) {
        if (given != nullptr && !given->has(value.column))
            row.values[value.column] = evaluate(value, slot_, row.nulls[value.column]);
    }
    if (generated_.empty()) return;
    for (int column = 0; column < desc_.width(); column++)
        pg::Row::of(slot_).take(desc_.columns[column].number - 1, row, column);
    for (const Expression& value : generated_) {
        if (given != nullptr && unknown_.has(value.column)) continue;
        row.values[value.column] = evaluate(value, slot_, row.nulls[value.column]);
    }
}

std::optional<Violation> RowChecker::check_not_null(const Positions& columns, pg::Row row,
                                                    bool is_new) const {
    for (const int column : columns) {
        if (row.nulls[column] && !(is_new && unknown_.has(column)))
            return missing_value(desc_, {column}, row, "required column");
    }
    return std::nullopt;
}

std::optional<Violation> RowChecker::check_expressions(const Partition& partition,
                                                       const PartitionRules& rules, pg::Row row,
                                                       bool is_new) {
    for (int column = 0; column < desc_.width(); column++)
        pg::Row::of(rules.slot).take(partition.attribute_of[column], row, column);
    bool is_null = false;
    for (const Expression& check : rules.checks) {
        if (is_new && unknown_.has_any(check.reads)) continue;
        if (DatumGetBool(evaluate(check, rules.slot, is_null)) || is_null) continue;
        return Violation{Reason::Check,
                         format("{} violates {}", describe_values(desc_, check.reads, row), check.label)};
    }
    for (const Expression& computation : rules.index_expressions) {
        if (!is_new || !unknown_.has_any(computation.reads)) evaluate(computation, rules.slot, is_null);
    }
    return std::nullopt;
}

std::optional<Violation> RowChecker::check(pg::Row row, const ColumnSet* given) {
    const bool is_new = given != nullptr;
    evaluating_ = nullptr;
    if (!evaluates_) return check_not_null(not_null_, row, is_new);
    ResetPerTupleExprContext(executor_);
    fill(row, given);
    if (auto violation = check_not_null(not_null_, row, is_new)) return violation;

    const Partition* partition = table_.route(row);
    if (partition == nullptr) {
        return Violation{Reason::Check, format("no partition of {} takes {}", desc_.name,
                                               describe_values(desc_, table_.key().columns(), row))};
    }
    const PartitionRules& rules = rules_of(*partition);
    if (auto violation = check_not_null(rules.not_null, row, is_new)) return violation;
    return check_expressions(*partition, rules, row, is_new);
}

std::optional<Violation> RowChecker::check_safely(pg::Row row, const ColumnSet* given) {
    if (!evaluates_) return check(row, given);
    std::optional<Violation> violation;
    const std::optional<Error> error = pg::attempt_on_data([&] { violation = check(row, given); });
    return error ? explain(*error) : violation;
}

Violation RowChecker::explain(const Error& error) const {
    if (evaluating_ == nullptr) throw Error(error);
    return {error.sqlstate == ERRCODE_NOT_NULL_VIOLATION ? Reason::Existence : Reason::Check,
            format("{} failed: {}", evaluating_->label, shorten(error.message))};
}

}  // namespace loadguard
