#include "derive/influence.hpp"

#include <deque>

extern "C" {
#include "access/nbtree.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "utils/typcache.h"
}

namespace loadguard::derive {
namespace {

// Beyond these, what is not on the changed row's way is unknown.
constexpr int kMostRelations = 2000;
constexpr int kMostWindows = 32;

// The branches of an outer join. One that keeps only one side has just the first two.
constexpr uint32 kMatched = 1, kOnlyFirst = 2, kOnlyRight = 4;

using Guards = std::vector<Branches>;
// How far along the scan's route a query is, or nothing if it is off the route.
using OnRoute = std::optional<size_t>;

// One reading of a query's FROM clause.
struct Level {
    struct Item {
        int relation = 0;
        // Of a subquery.
        Nodes columns;
        // For each outer join that can make it NULL, the branches on which it is there.
        Guards present_on;
    };

    Query* query;
    Level* outer;
    Guards guards;
    OnRoute step;
    std::vector<Item> items;
    // The value of the select list's set-returning function, once it is asked for.
    Node* set_value = nullptr;
};

// The rows of a query that are affected, after some of its groupings.
struct Rows {
    Level* level;
    // If the level is a copy that stands for the rest of a group: the fork that joins it.
    std::optional<int> fork{};
    // Expressions that are the same for the whole group, and their values in the changed row.
    std::vector<std::pair<Node*, Node*>> shared{};
};

// What reading one side of a join has added.
struct Side {
    Node* from;
    std::vector<int> entries;
    std::vector<int> relations;
    Nodes tests;
};

// Whether equal values are the same in every byte, unlike 1.0 and 1.00. Otherwise any row's value may come
// to stand for its group.
bool equal_means_identical(Node* expression, Oid equality) {
    const pg::Field field = field_like(expression);
    if (field.type == NUMERICOID || field.type == BPCHAROID) {
        return field.typmod >= 0 &&
               (field.collation == InvalidOid || pg::call(get_collation_isdeterministic, field.collation));
    }
    return pg::call([&] {
        const TypeCacheEntry* type =
            lookup_type_cache(getBaseType(field.type), TYPECACHE_EQ_OPR | TYPECACHE_BTREE_OPFAMILY);
        const Oid test =
            get_opfamily_proc(type->btree_opf, type->btree_opintype, type->btree_opintype, BTEQUALIMAGE_PROC);
        return type->eq_opr == equality && type->type_id != BPCHAROID && test != InvalidOid &&
               DatumGetBool(OidFunctionCall1Coll(test, field.collation, type->btree_opintype));
    });
}

// Such an operator gives NULL only for a NULL.
bool is_comparison(Oid operator_id) {
#if PG_VERSION_NUM >= 180000
    return pg::call(get_op_index_interpretation, operator_id) != NIL;
#else
    return pg::call(get_op_btree_interpretation, operator_id) != NIL;
#endif
}

bool returns_set(Node* node) {
    return (IsA(node, FuncExpr) && as<FuncExpr>(node)->funcretset) ||
           (IsA(node, OpExpr) && as<OpExpr>(node)->opretset);
}

bool holds_place(Node* from, const Node* place) {
    if (from == place) return true;
    if (IsA(from, JoinExpr))
        return holds_place(as<JoinExpr>(from)->larg, place) || holds_place(as<JoinExpr>(from)->rarg, place);
    if (!IsA(from, SetOperationStmt)) return false;
    const auto* set = as<SetOperationStmt>(from);
    return holds_place(set->larg, place) || holds_place(set->rarg, place);
}

// Whether its rows are just those of one table that meet some conditions.
bool only_filters_table(const Query* query, Node* from) {
    pg::call(check_stack_depth);
    if (!IsA(from, RangeTblRef)) return false;
    const RangeTblEntry* entry = entry_of(query, as<RangeTblRef>(from)->rtindex);
    if (entry->rtekind != RTE_SUBQUERY)
        return entry->rtekind == RTE_RELATION && entry->tablesample == nullptr;
    const Query* inner = entry->subquery;
    return is_pulled_up(entry) && !has_limit(inner) && !inner->hasSubLinks && inner->groupingSets == NIL &&
           list_length(inner->jointree->fromlist) == 1 &&
           only_filters_table(inner, as<Node>(linitial(inner->jointree->fromlist)));
}

Node* unknown_like(Node* expression) { return make_var(kUnknown, 1, field_like(expression)); }

class Builder {
public:
    explicit Builder(const Scan& scan) : route_(scan.route) {}

    // The columns of the affected rows of a query on the route, or of any possible row of one that is off it.
    Nodes columns_of(Query* query, Level* outer, const Guards& guards, OnRoute step);

    Influence result;

private:
    Level* new_level(Query* query, Level* outer, const Guards& guards, OnRoute step);
    Level* read_from_clause(Query* query, Level* outer, Guards guards, OnRoute step);
    // These return the range table entries that they have read.
    std::vector<int> read_from(Node* from, Level& level, const Guards& guards);
    std::vector<int> read_join(JoinExpr* join, Level& level, const Guards& guards);
    Side read_side(Node* from, Level& level, const Guards& guards);
    void note_absence(JoinExpr* join, const Side& optional, Level& level, const Guards& unmatched);
    void read_entry(RangeTblRef* reference, Level& level, const Guards& guards);
    void read_conditions(Node* place, Node* conditions, Level& level, const Guards& guards);
    void follow_sublink(Node* place, Level& level, bool is_required);
    void link_by_test(SubLink* sublink, Node* test, bool is_required);

    Rows regroup(const Rows& changed, const std::vector<List*>& groupings);
    Rows after_groupings(Rows rows);
    Nodes set_columns(Node* operation, Level& level, const Guards& guards, bool is_on_route);
    Nodes whole_set_group(SetOperationStmt* set, const Nodes& changed, Level& level);

    Node* value_of(Node* expression, const Rows& rows, bool follows_subqueries = false);
    Node* column_of(Var* var, Level& level);
    Node* whole_row(Var* var, Level& level);
    Node* subquery_value(SubLink* sublink, Level& level);
    Node* set_value(Node* call, Level& level);

    bool is_at(const Level& level, const Node* place) const {
        return level.step && route_[*level.step].place == place;
    }
    bool leads_into(const Level& level, Node* from) const {
        return level.step && holds_place(from, route_[*level.step].place);
    }
    int new_fork(Fork fork) {
        result.forks.push_back(fork);
        return count_of(result.forks) - 1;
    }
    int new_relation(Relation relation) {
        result.relations.push_back(relation);
        return count_of(result.relations);
    }
    Node* choose(int fork, Nodes by_branch);
    Node* on_branches(Branches present, Node* value);

    const std::vector<Descent>& route_;
    std::deque<Level> levels_;
};

Node* Builder::choose(int fork, Nodes by_branch) {
    pg::Field type = field_like(by_branch.front());
    for (Node* value : by_branch) {
        if (field_like(value).typmod != type.typmod) type.typmod = -1;
    }
    result.choices.push_back({fork, std::move(by_branch)});
    return make_var(kFirstChoice + count_of(result.choices) - 1, 1, type);
}

// NULL on the fork's other branches.
Node* Builder::on_branches(Branches present, Node* value) {
    Nodes by_branch;
    for (int branch = 0; branch < result.forks[present.fork].branches; branch++)
        by_branch.push_back((present.bits >> branch & 1) != 0 ? value : null_like(value));
    return choose(present.fork, by_branch);
}

Nodes Builder::columns_of(Query* query, Level* outer, const Guards& guards, OnRoute step) {
    pg::call(check_stack_depth);
    pg::check_for_interrupts();
    const bool is_opaque = !step && (query->groupingSets != NIL || count_of(levels_) > kMostRelations);
    if (query->setOperations != nullptr && !is_opaque) {
        Level& level = *new_level(query, outer, guards, step);
        const Nodes columns = set_columns(query->setOperations, level, guards, step.has_value());
        // Under a LIMIT, a changed row lets any other in or out.
        return step && has_limit(query) ? set_columns(query->setOperations, level, guards, false) : columns;
    }
    Rows rows{is_opaque ? nullptr : read_from_clause(query, outer, guards, step)};
    if (step) rows = after_groupings(rows);
    Nodes columns;
    for (TargetEntry* entry : pg::items<TargetEntry>(query->targetList)) {
        auto* expression = as<Node>(entry->expr);
        if (!entry->resjunk)
            columns.push_back(is_opaque ? unknown_like(expression) : value_of(expression, rows, true));
    }
    return columns;
}

Level* Builder::new_level(Query* query, Level* outer, const Guards& guards, OnRoute step) {
    levels_.push_back({query, outer, guards, step, std::vector<Level::Item>(list_length(query->rtable) + 1)});
    return &levels_.back();
}

Level* Builder::read_from_clause(Query* query, Level* outer, Guards guards, OnRoute step) {
    Level& level = *new_level(query, outer, guards, step);
    // Its one row is there whether or not any row meets its conditions.
    if (aggregates_everything(query) && (!step || is_at(level, nullptr))) guards.push_back({new_fork({}), 0});
    for (Node* from : pg::items<Node>(query->jointree->fromlist)) read_from(from, level, guards);
    read_conditions(as<Node>(query->jointree), query->jointree->quals, level, guards);
    follow_sublink(nullptr, level, false);
    return &level;
}

std::vector<int> Builder::read_from(Node* from, Level& level, const Guards& guards) {
    pg::call(check_stack_depth);
    if (IsA(from, JoinExpr)) return read_join(as<JoinExpr>(from), level, guards);
    read_entry(as<RangeTblRef>(from), level, guards);
    return {as<RangeTblRef>(from)->rtindex};
}

// A changed row always has its side of the join. But it can take a row of the other side out of the unmatched
// ones, or put it there, so even its own columns may be NULL in an affected row.
std::vector<int> Builder::read_join(JoinExpr* join, Level& level, const Guards& guards) {
    const JoinType type = join->jointype;
    const int fork = type == JOIN_INNER ? 0 : new_fork({type == JOIN_FULL ? 3 : 2});
    // The branches on which each side is there, or 0 for always.
    const uint32 left = type == JOIN_FULL ? kMatched | kOnlyFirst : type == JOIN_RIGHT ? kMatched : 0;
    const uint32 right = type == JOIN_FULL ? kMatched | kOnlyRight : type == JOIN_LEFT ? kMatched : 0;
    const auto only_on = [&](uint32 bits) { return bits == 0 ? guards : joined(guards, {{fork, bits}}); };

    const bool in_left = leads_into(level, join->larg), in_right = leads_into(level, join->rarg);
    const bool in_condition = is_at(level, as<Node>(join));
    const Side lefts = read_side(join->larg, level, only_on(in_left || in_condition ? 0 : left));
    const Side rights = read_side(join->rarg, level, only_on(in_right || in_condition ? 0 : right));
    const uint32 matches = in_condition || type == JOIN_INNER ? 0
                           : in_left                          ? right
                           : in_right                         ? left
                                                              : kMatched;
    read_conditions(as<Node>(join), join->quals, level, only_on(matches));
    if ((type == JOIN_LEFT || type == JOIN_RIGHT) && !in_condition)
        note_absence(join, type == JOIN_LEFT ? rights : lefts, level, only_on(kOnlyFirst));

    for (const int entry : left != 0 ? lefts.entries : std::vector<int>{})
        level.items[entry].present_on.push_back({fork, left});
    for (const int entry : right != 0 ? rights.entries : std::vector<int>{})
        level.items[entry].present_on.push_back({fork, right});
    return joined(lefts.entries, rights.entries);
}

Side Builder::read_side(Node* from, Level& level, const Guards& guards) {
    const int relations = count_of(result.relations), conditions = count_of(result.conditions);
    Side side{from, read_from(from, level, guards), {}, {}};
    for (int i = relations; i < count_of(result.relations); i++) side.relations.push_back(i + 1);
    for (int i = conditions; i < count_of(result.conditions); i++)
        side.tests.push_back(result.conditions[i].test);
    return side;
}

// Without this, every change would affect the key of the rows that have no partner.
void Builder::note_absence(JoinExpr* join, const Side& optional, Level& level, const Guards& unmatched) {
    if (optional.relations.size() != 1 || !only_filters_table(level.query, optional.from)) return;
    // The table's own number may stand for the changed row.
    const int table = optional.relations.front();
    Absence absence{new_relation(result.relations[table - 1]), optional.tests, unmatched};
    for (Node* test : conjuncts(join->quals)) absence.tests.push_back(value_of(test, {&level}));
    for (Node*& test : absence.tests) {
        test = rewritten(test, [&](Node* node) {
            const bool is_of_table = IsA(node, Var) && as<Var>(node)->varno == table;
            return is_of_table ? make_var(absence.relation, as<Var>(node)->varattno, field_like(node))
                               : nullptr;
        });
    }
    result.absences.push_back(absence);
}

void Builder::read_entry(RangeTblRef* reference, Level& level, const Guards& guards) {
    RangeTblEntry* entry = entry_of(level.query, reference->rtindex);
    const bool is_next = level.step && route_[*level.step].into == as<Node>(entry);
    const OnRoute step = is_next ? OnRoute(*level.step + 1) : std::nullopt;
    Level::Item item;
    if (entry->rtekind == RTE_SUBQUERY) {
        item.columns = columns_of(entry->subquery, &level, guards, step);
    } else if (entry->rtekind == RTE_CTE) {
        Level* owner = &level;
        for (Index up = 0; up < entry->ctelevelsup; up++) owner = owner->outer;
        const CommonTableExpr* with = find_with_query(owner->query, entry);
        if (!with->cterecursive) item.columns = columns_of(as<Query>(with->ctequery), owner, guards, step);
    } else {
        item.relation = new_relation({entry, value_of(computation_of(entry), {&level})});
        if (is_next) result.changed = item.relation;
    }
    level.items[reference->rtindex] = item;
    if (!is_next) follow_sublink(as<Node>(reference), level, false);
}

void Builder::read_conditions(Node* place, Node* conditions, Level& level, const Guards& guards) {
    const Nodes tests = conjuncts(conditions);
    for (Node* test : tests) result.conditions.push_back({value_of(test, {&level}), guards});
    if (is_at(level, place)) follow_sublink(place, level, contains(tests, route_[*level.step].into));
}

// If the route goes into a subquery here, joins its affected rows to this level. is_required says that a row
// is kept only if the subquery's verdict is true.
void Builder::follow_sublink(Node* place, Level& level, bool is_required) {
    if (!is_at(level, place)) return;
    auto* sublink = as<SubLink>(route_[*level.step].into);
    const Nodes columns = columns_of(as<Query>(sublink->subselect), &level, {}, *level.step + 1);
    if (sublink->subLinkType != ANY_SUBLINK && sublink->subLinkType != ALL_SUBLINK) return;
    Node* test = rewritten(value_of(sublink->testexpr, {&level}), [&](Node* node) {
        const bool is_column = IsA(node, Param) && as<Param>(node)->paramkind == PARAM_SUBLINK;
        return is_column ? columns[as<Param>(node)->paramid - 1] : nullptr;
    });
    link_by_test(sublink, test, is_required);
}

// A row of the subquery can change the verdict of IN only for the outer rows whose test of it is true or
// NULL.
void Builder::link_by_test(SubLink* sublink, Node* test, bool is_required) {
    const bool is_any = sublink->subLinkType == ANY_SUBLINK;
    for (Node* part : conjuncts(is_any ? test : pg::call(negate_clause, test))) {
        if (is_any && is_required) {
            result.conditions.push_back({part, {}});
        } else if (IsA(part, OpExpr) && is_comparison(as<OpExpr>(part)->opno)) {
            const Nodes sides = pg::items<Node>(as<OpExpr>(part)->args);
            const int fork = new_fork({3, 0b110});
            result.conditions.push_back({choose(fork, {part, is_null(sides[0]), is_null(sides[1])}), {}});
        }
    }
}

Rows Builder::after_groupings(Rows rows) {
    const Query* query = rows.level->query;
    if (query->groupClause != NIL) rows = regroup(rows, {query->groupClause});
    if (query->hasWindowFuncs) {
        std::vector<List*> partitionings;
        for (const WindowClause* window : pg::items<WindowClause>(query->windowClause)) {
            if (!any_of(partitionings,
                        [&](List* known) { return pg::call(equal, known, window->partitionClause); }))
                partitionings.push_back(window->partitionClause);
        }
        rows =
            regroup(rows, count_of(partitionings) <= kMostWindows ? partitionings : std::vector<List*>{NIL});
    }
    if (query->distinctClause != NIL) rows = regroup(rows, {query->distinctClause});
    if (has_limit(query)) rows = regroup(rows, {NIL});
    return rows;
}

// All the rows that share a group with a changed one, by any of the groupings. The copy is joined only where
// some value of it is used.
Rows Builder::regroup(const Rows& changed, const std::vector<List*>& groupings) {
    Query* query = changed.level->query;
    const int fork = new_fork({count_of(groupings)});
    Rows group{read_from_clause(query, changed.level->outer, {{fork, ~0U}}, std::nullopt), fork};
    for (int branch = 0; branch < count_of(groupings); branch++) {
        for (SortGroupClause* clause : pg::items<SortGroupClause>(groupings[branch])) {
            Node* expression = pg::call(get_sortgroupclause_expr, clause, query->targetList);
            Node* value = value_of(expression, changed, true);
            Node* same = is_same(value, value_of(expression, {group.level}, true), clause->eqop,
                                 field_like(expression).collation);
            result.conditions.push_back({same, {{fork, 1U << branch}}});
            const auto has_clause = [&](List* other) { return pg::call(list_member, other, clause); };
            if (all_of(groupings, has_clause) && equal_means_identical(expression, clause->eqop))
                group.shared.emplace_back(expression, value);
        }
    }
    return group;
}

Nodes Builder::set_columns(Node* operation, Level& level, const Guards& guards, bool is_on_route) {
    if (IsA(operation, RangeTblRef)) {
        Query* operand = entry_of(level.query, as<RangeTblRef>(operation)->rtindex)->subquery;
        return columns_of(operand, &level, guards, is_on_route ? OnRoute(*level.step + 1) : std::nullopt);
    }
    pg::call(check_stack_depth);
    auto* set = as<SetOperationStmt>(operation);
    const auto side = [&](Node* operand, const Guards& its_guards) {
        Nodes columns = set_columns(operand, level, its_guards, is_on_route);
        for (int i = 0; i < count_of(columns); i++)
            columns[i] = cast_to(columns[i], list_nth_oid(set->colTypes, i));
        return columns;
    };
    if (is_on_route) {
        const Nodes changed = side(leads_into(level, set->larg) ? set->larg : set->rarg, guards);
        return set->groupClauses == NIL ? changed : whole_set_group(set, changed, level);
    }
    const int fork = new_fork({});
    Nodes columns = side(set->larg, joined(guards, {{fork, 1}}));
    const Nodes right = side(set->rarg, joined(guards, {{fork, 2}}));
    for (int i = 0; i < count_of(columns); i++) columns[i] = choose(fork, {columns[i], right[i]});
    return columns;
}

// As regroup(), for a set operation, which groups by all its columns.
Nodes Builder::whole_set_group(SetOperationStmt* set, const Nodes& changed, Level& level) {
    const int fork = new_fork({1});
    Nodes columns = set_columns(as<Node>(set), level, {{fork, 1}}, false);
    for (int i = 0; i < count_of(columns); i++) {
        const Oid equality = as<SortGroupClause>(list_nth(set->groupClauses, i))->eqop;
        const Oid collation = list_nth_oid(set->colCollations, i);
        result.conditions.push_back({is_same(changed[i], columns[i], equality, collation), {{fork, 1}}});
        const pg::Field type{"", list_nth_oid(set->colTypes, i), list_nth_int(set->colTypmods, i), collation};
        columns[i] =
            equal_means_identical(make_var(1, 1, type), equality) ? changed[i] : choose(fork, {columns[i]});
    }
    return columns;
}

Node* Builder::value_of(Node* expression, const Rows& rows, bool follows_subqueries) {
    const auto from_level = [&](Node* value) {
        return rows.fork ? on_branches({*rows.fork, ~0U}, value) : value;
    };
    return rewritten(expression, [&](Node* node) -> Node* {
        for (const auto& [shared, value] : rows.shared) {
            if (pg::call(equal, node, shared)) return value;
        }
        if (IsA(node, Aggref) || IsA(node, WindowFunc) || IsA(node, GroupingFunc)) return unknown_like(node);
        if (IsA(node, SubLink))
            return follows_subqueries ? from_level(subquery_value(as<SubLink>(node), *rows.level))
                                      : unknown_like(node);
        if (follows_subqueries && returns_set(node)) return from_level(set_value(node, *rows.level));
        if (!IsA(node, Var)) return nullptr;
        Level* level = rows.level;
        for (Index up = 0; up < as<Var>(node)->varlevelsup; up++) level = level->outer;
        Node* value = column_of(as<Var>(node), *level);
        return level == rows.level ? from_level(value) : value;
    });
}

Node* Builder::column_of(Var* var, Level& level) {
    if (var->varattno <= 0) return whole_row(var, level);
    const RangeTblEntry* entry = entry_of(level.query, var->varno);
    if (entry->rtekind == RTE_JOIN)
        return value_of(as<Node>(list_nth(entry->joinaliasvars, var->varattno - 1)), {&level});
#if PG_VERSION_NUM >= 180000
    if (entry->rtekind == RTE_GROUP)
        return value_of(as<Node>(list_nth(entry->groupexprs, var->varattno - 1)), {&level}, true);
#endif
    const Level::Item& item = level.items[var->varno];
    if (item.relation == 0 && item.columns.empty()) return unknown_like(as<Node>(var));
    Node* value = item.relation != 0 ? make_var(item.relation, var->varattno, field_like(as<Node>(var)))
                                     : item.columns[var->varattno - 1];
    for (const Branches present : item.present_on) value = on_branches(present, value);
    return value;
}

// Known only for a table or a subquery. A dropped column of a table is a NULL.
Node* Builder::whole_row(Var* var, Level& level) {
    RangeTblEntry* entry = entry_of(level.query, var->varno);
    if (var->varattno != 0 || (entry->rtekind != RTE_RELATION && entry->rtekind != RTE_SUBQUERY))
        return unknown_like(as<Node>(var));
    auto* row = make_node<RowExpr>(T_RowExpr);
    row->row_typeid = var->vartype;
    row->row_format = COERCE_IMPLICIT_CAST;
    row->location = -1;
    List *names = NIL, *columns = NIL;
#if PG_VERSION_NUM >= 180000
    pg::call(expandRTE, entry, var->varno, 0, VAR_RETURNING_DEFAULT, -1, true, &names, &columns);
#else
    pg::call(expandRTE, entry, var->varno, 0, -1, true, &names, &columns);
#endif
    // A view may have gained columns since the query over it was written.
    if (entry->rtekind == RTE_SUBQUERY && list_length(columns) != count_of(level.items[var->varno].columns))
        return unknown_like(as<Node>(var));
    row->args = as<List>(value_of(as<Node>(columns), {&level}));
    if (var->vartype == RECORDOID) row->colnames = names;
    Node* value = as<Node>(row);
    for (const Branches present : level.items[var->varno].present_on) value = on_branches(present, value);
    return value;
}

// A scalar subquery is an outer join.
Node* Builder::subquery_value(SubLink* sublink, Level& level) {
    if (sublink->subLinkType != EXPR_SUBLINK) return unknown_like(as<Node>(sublink));
    const Branches found{new_fork({}), kMatched};
    const Guards guards = joined(level.guards, {found});
    return on_branches(found,
                       columns_of(as<Query>(sublink->subselect), &level, guards, std::nullopt).front());
}

// A select list's only set-returning function is a lateral join. Several run side by side, and are unknown.
Node* Builder::set_value(Node* call, Level& level) {
    if (level.set_value != nullptr) return level.set_value;
    const pg::Field type = field_like(call);
    const auto is_another = [&](Node* node) { return returns_set(node) && !pg::call(equal, node, call); };
    if (has_node(level.query->targetList, is_another) || pg::call(type_is_rowtype, type.type))
        return unknown_like(call);
    auto* function = make_node<RangeTblFunction>(T_RangeTblFunction);
    function->funcexpr = value_of(call, {&level});
    function->funccolcount = 1;
    auto* entry = make_node<RangeTblEntry>(T_RangeTblEntry);
    entry->rtekind = RTE_FUNCTION;
    entry->functions = list_of({as<Node>(function)});
    entry->eref = pg::call([] { return makeAlias("set", lappend(NIL, makeString(pstrdup("value")))); });
    return level.set_value = make_var(new_relation({entry, as<Node>(entry->functions)}), 1, type);
}

}  // namespace

Influence influence_of(Query* view, const Scan& scan) {
    Builder builder(scan);
    const Nodes columns = builder.columns_of(view, nullptr, {}, 0);
    builder.result.columns = columns;
    Assert(builder.result.changed != 0);
    return builder.result;
}

}  // namespace loadguard::derive
