#include "derive/plain_joins.hpp"

extern "C" {
#include "optimizer/optimizer.h"
}

namespace loadguard::derive {
namespace {

constexpr int kMostJoins = 256;
constexpr int kUndecided = -1;

bool is_unknown(Node* expression) {
    return has_node(expression,
                    [](Node* node) { return IsA(node, Var) && as<Var>(node)->varno == kUnknown; });
}

bool is_constant(Node* node, bool null) { return IsA(node, Const) && as<Const>(node)->constisnull == null; }

// With constants folded, so that a condition that the NULLs of an unmatched row cannot meet is seen to be
// false.
Node* folded(Node* expression) { return pg::call(eval_const_expressions, nullptr, expression); }

// IS NOT DISTINCT FROM a constant, in a form that can use an index.
Node* indexable(Node* condition) {
    const OpExpr* same = sameness_in(condition);
    if (same == nullptr) return condition;
    const Nodes sides = pg::items<Node>(same->args);
    for (const int side : {0, 1}) {
        if (is_constant(sides[side], true)) return is_null(sides[1 - side]);
        if (is_constant(sides[side], false)) return equals(sides[0], sides[1], same->opno, same->inputcollid);
    }
    return condition;
}

// The key of a FULL JOIN is a COALESCE of both sides. Where they match it is simply the first.
Node* without_coalescing(Node* expression, const Nodes& not_null) {
    return rewritten(expression, [&](Node* node) -> Node* {
        if (!IsA(node, CoalesceExpr)) return nullptr;
        const Nodes values = pg::items<Node>(as<CoalesceExpr>(node)->args);
        Node* first = without_coalescing(values.front(), not_null);
        const auto is_first = [&](Node* known) { return pg::call(equal, known, without_relabelling(first)); };
        return values.size() == 1 || any_of(not_null, is_first) ? first : nullptr;
    });
}

void drop_coalescing(PlainJoin& join) {
    Nodes not_null;
    for (Node*& condition : join.conditions) {
        condition = without_coalescing(condition, not_null);
        if (!IsA(condition, OpExpr) || !pg::call(op_strict, as<OpExpr>(condition)->opno)) continue;
        for (Node* side : pg::items<Node>(as<OpExpr>(condition)->args))
            not_null.push_back(without_relabelling(side));
    }
    for (Node*& column : join.columns) column = without_coalescing(column, not_null);
}

// The join for some decided forks. It is complete only if no open fork turns out to matter.
class Trial {
public:
    Trial(const Influence& influence, const std::vector<int>& taken) : influence_(influence), taken_(taken) {
        join.relations = influence.relations;
        join.changed = influence.changed;
        for (int fork = 0; fork < count_of(taken); fork++) {
            if (taken[fork] != kUndecided && (influence.forks[fork].null_branches >> taken[fork] & 1) != 0)
                join.is_for_nulls = true;
        }
    }

    // False if no row can meet them.
    bool add_conditions() {
        for (const Condition& condition : influence_.conditions) {
            if (!are_taken(condition.only_on)) continue;
            for (Node* test : conjuncts(known_value(condition.test))) {
                if (!IsA(test, Const)) join.conditions.push_back(indexable(test));
                if (IsA(test, Const) &&
                    (is_constant(test, true) || !DatumGetBool(as<Const>(test)->constvalue)))
                    return false;
            }
        }
        return true;
    }

    // Leaves out those with a test that is unknown or constant.
    void add_absences() {
        for (Absence absence : influence_.absences) {
            if (!are_taken(absence.only_on)) continue;
            const std::optional<int> open_before = open_fork;
            for (Node*& test : absence.tests) test = known_value(test);
            if (all_of(absence.tests, [](Node* test) { return test != nullptr && !IsA(test, Const); })) {
                join.absences.push_back(absence);
            } else {
                open_fork = open_before;
            }
        }
    }

    void add_columns(const Positions& columns) {
        for (const int column : columns) join.columns.push_back(known_value(influence_.columns[column]));
    }

    PlainJoin join;
    std::optional<int> open_fork;

private:
    bool are_taken(const std::vector<Branches>& branches) const {
        return all_of(branches, [&](Branches on) {
            return taken_[on.fork] != kUndecided && (on.bits >> taken_[on.fork] & 1) != 0;
        });
    }

    // Null if it is unknown.
    Node* known_value(Node* expression) {
        const std::optional<int> open_before = open_fork;
        Node* value = folded(chosen(expression));
        if (!is_unknown(value)) return value;
        open_fork = open_before;
        return nullptr;
    }

    Node* chosen(Node* expression) {
        return rewritten(expression, [&](Node* node) -> Node* {
            if (!IsA(node, Var) || as<Var>(node)->varno == kUnknown) return nullptr;
            const int number = as<Var>(node)->varno;
            if (number < kUnknown)
                return is_computable(number) ? nullptr : make_var(kUnknown, 1, field_like(node));
            const Choice& choice = influence_.choices[number - kFirstChoice];
            if (taken_[choice.fork] != kUndecided) return chosen(choice.by_branch[taken_[choice.fork]]);
            open_fork = open_fork.value_or(choice.fork);
            return nullptr;
        });
    }

    bool is_computable(int relation) {
        Node* computation = influence_.relations[relation - 1].computation;
        if (computation == nullptr) return true;
        return !is_unknown(join.relations[relation - 1].computation = chosen(computation));
    }

    const Influence& influence_;
    const std::vector<int>& taken_;
};

}  // namespace

std::optional<std::vector<PlainJoin>> plain_joins(const Influence& influence, const Positions& columns) {
    std::vector<PlainJoin> joins;
    std::vector<std::vector<int>> to_try = {std::vector<int>(influence.forks.size(), kUndecided)};
    for (int trials = 0; !to_try.empty(); trials++) {
        pg::check_for_interrupts();
        if (count_of(joins) > kMostJoins || trials > 8 * kMostJoins) return std::nullopt;
        std::vector<int> taken = std::move(to_try.back());
        to_try.pop_back();
        Trial trial(influence, taken);
        if (!trial.add_conditions()) continue;
        trial.add_columns(columns);
        trial.add_absences();
        if (!trial.open_fork) {
            drop_coalescing(trial.join);
            joins.push_back(trial.join);
            continue;
        }
        for (int branch = 0; branch < influence.forks[*trial.open_fork].branches; branch++) {
            taken[*trial.open_fork] = branch;
            to_try.push_back(taken);
        }
    }
    return joins;
}

}  // namespace loadguard::derive
