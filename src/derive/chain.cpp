#include "derive/chain.hpp"

#include "derive/bounds.hpp"
#include "pg/names.hpp"
#include "table/constraints.hpp"

extern "C" {
#include "access/table.h"
#include "catalog/pg_am.h"
#include "optimizer/optimizer.h"
}

namespace loadguard::derive {
namespace {

using Relations = std::set<int>;

bool is_within(const Relations& some, const Relations& all) {
    return std::includes(all.begin(), all.end(), some.begin(), some.end());
}

// Over relation 1.
Node* as_in_index(Node* value) {
    return rewritten(without_relabelling(value), [](Node* node) {
        return IsA(node, Var) ? make_var(1, as<Var>(node)->varattno, field_like(node)) : nullptr;
    });
}

Node* looked_up_value(Node* condition, int relation) {
    const std::optional<int> side = side_looked_up(condition, relation);
    if (!side) return nullptr;
    return as_in_index(as<Node>(list_nth(comparison_in(condition)->args, *side)));
}

// Of a COALESCE that is looked up: its first value, where the step says that this is NULL.
Node* looked_up_null(Node* condition, const Step& step) {
    const std::optional<int> side = side_looked_up(condition, step.relation);
    if (!side) return nullptr;
    Node* value = without_relabelling(as<Node>(list_nth(comparison_in(condition)->args, *side)));
    if (!IsA(value, CoalesceExpr)) return nullptr;
    auto* first = as<Node>(linitial(as<CoalesceExpr>(value)->args));
    return pg::call(list_member, list_of(step.conditions), is_null(first)) ? as_in_index(first) : nullptr;
}

bool has_index_on(Oid table, Node* value) {
    bool found = false;
    pg::call(fix_opfuncids, value);
    pg::with_scratch([&] {
        for_each_index(pg::call(table_open, table, NoLock), [&](::Relation index) {
            const Oid method = index->rd_rel->relam;
            if ((method != BTREE_AM_OID && method != HASH_AM_OID) ||
                pg::call(RelationGetIndexPredicate, index) != NIL)
                return;
            const AttrNumber first = index->rd_index->indkey.values[0];
            Node* expression =
                first == 0 ? as<Node>(linitial(pg::call(RelationGetIndexExpressions, index))) : nullptr;
            found = found || (first == 0 ? pg::call(equal, without_relabelling(expression), value)
                                         : IsA(value, Var) && as<Var>(value)->varattno == first);
        });
    });
    Node* column = found ? nullptr : column_behind(value);
    return column != nullptr ? has_index_on(table, column) : found;
}

// The server would not print an implicit cast, and the index would then be on the bare column.
std::string index_column_sql(Oid table, Node* value) {
    if (IsA(value, Var)) return pg::quote_name(pg::call(get_attname, table, as<Var>(value)->varattno, false));
    if (IsA(value, FuncExpr) && as<FuncExpr>(value)->funcformat == COERCE_IMPLICIT_CAST)
        as<FuncExpr>(value)->funcformat = COERCE_EXPLICIT_CAST;
    return deparse(pg::call(table_open, table, NoLock), value);
}

// The better way to reach a relation comes first.
enum class Reach : uint8 { ByIndex, ByEquality, ByCondition, Unlinked };

struct Link {
    int relation;
    Reach reach;
    // Those that must be joined before it.
    Relations from;
};

// Grows a tree from the start, always by the best link, until it has the wanted relations.
class Search {
public:
    Search(const std::vector<Relation>& relations, const Nodes& conditions, int start)
        : relations_(relations),
          conditions_(conditions),
          links_{{start, Reach::ByIndex, {}}},
          reached_{start} {
        for (Node* condition : conditions) read_by_.push_back(relations_in(condition));
    }

    // In the order in which to join them.
    std::vector<int> way_to(const Nodes& outputs) {
        Relations wanted = relations_in(as<Node>(list_of(outputs)));
        const Relations tied = tied_to(links_.front().relation, relations_, conditions_, outputs);
        Relations candidates = tied;
        while (!is_within(wanted, reached_)) {
            pg::check_for_interrupts();
            std::optional<Link> link = best_link(candidates);
            if (!link) {
                // No one condition leads on. But what is tied to the start still narrows the result.
                wanted.insert(tied.begin(), tied.end());
                link = unlinked(wanted);
                candidates.merge(tied_to(link->relation, relations_, conditions_, outputs));
            }
            links_.push_back(*link);
            reached_.insert(link->relation);
        }
        std::vector<int> way;
        wanted.insert(links_.front().relation);
        for (auto link = links_.rbegin(); link != links_.rend(); ++link) {
            if (wanted.count(link->relation) == 0) continue;
            wanted.insert(link->from.begin(), link->from.end());
            way.insert(way.begin(), link->relation);
        }
        return way;
    }

private:
    Relations arguments_of(int relation) const { return relations_in(relations_[relation - 1].computation); }

    std::optional<Link> link_to(int relation) const {
        const Relations arguments = arguments_of(relation);
        if (!is_within(arguments, reached_)) return std::nullopt;
        if (!arguments.empty()) return Link{relation, Reach::ByIndex, arguments};
        std::optional<Link> best;
        for (size_t i = 0; i < conditions_.size(); i++) {
            Relations others = read_by_[i];
            if (others.erase(relation) == 0 || others.empty() || !is_within(others, reached_)) continue;
            const Reach reach = reach_by(conditions_[i], relation);
            if (!best || reach < best->reach) best = Link{relation, reach, others};
        }
        return best;
    }

    Reach reach_by(Node* condition, int relation) const {
        Node* value = looked_up_value(condition, relation);
        if (value == nullptr) return Reach::ByCondition;
        const Relation& found = relations_[relation - 1];
        return found.is_table() && has_index_on(found.entry->relid, value) ? Reach::ByIndex
                                                                           : Reach::ByEquality;
    }

    // Of equal links, the one from the relation that was reached first, which keeps the way short.
    std::optional<Link> best_link(const Relations& candidates) const {
        const auto rank = [&](const Link& link) {
            const auto is_source = [&](const Link& earlier) { return link.from.count(earlier.relation) > 0; };
            return std::pair(link.reach,
                             links_.rend() - std::find_if(links_.rbegin(), links_.rend(), is_source));
        };
        std::optional<Link> best;
        for (const int relation : candidates) {
            const std::optional<Link> link = reached_.count(relation) == 0 ? link_to(relation) : std::nullopt;
            if (link && (!best || rank(*link) < rank(*best))) best = link;
        }
        return best;
    }

    Link unlinked(const Relations& wanted) const {
        const int relation =
            *std::find_if(wanted.begin(), wanted.end(), [&](int one) { return reached_.count(one) == 0; });
        const Relations arguments = arguments_of(relation);
        return is_within(arguments, reached_) ? Link{relation, Reach::Unlinked, arguments}
                                              : unlinked(arguments);
    }

    const std::vector<Relation>& relations_;
    const Nodes& conditions_;
    std::vector<Relations> read_by_;
    std::vector<Link> links_;
    Relations reached_;
};

bool is_same_chain(const Chain& chain, const Chain& other) {
    const auto are_equal = [](const Nodes& left, const Nodes& right) {
        return pg::call(equal, list_of(left), list_of(right));
    };
    const auto is_same_step = [&](const Step& left, const Step& right) {
        return left.relation == right.relation && left.is_absence == right.is_absence &&
               chain.relation_of(left).entry == other.relation_of(right).entry &&
               are_equal(left.conditions, right.conditions) &&
               are_equal({chain.relation_of(left).computation}, {other.relation_of(right).computation});
    };
    return are_equal(chain.outputs, other.outputs) &&
           std::equal(chain.steps.begin(), chain.steps.end(), other.steps.begin(), other.steps.end(),
                      is_same_step);
}

// The columns of other relations that its tests read.
Nodes given_columns(const Absence& absence) {
    Nodes columns;
    walk(list_of(absence.tests), [&](Node* node, int) {
        if (IsA(node, Var) && as<Var>(node)->varno != absence.relation) columns.push_back(node);
        return true;
    });
    return columns;
}

Nodes looked_up_values(const Chain& chain, const Step& step) {
    Nodes values;
    if (!chain.relation_of(step).is_table()) return values;
    for (Node* condition : step.conditions) {
        for (Node* value : {looked_up_value(condition, step.relation), looked_up_null(condition, step)}) {
            if (value != nullptr && !pg::call(list_member, list_of(values), value)) values.push_back(value);
        }
    }
    return values;
}

}  // namespace

std::set<int> relations_in(Node* expression) {
    Relations relations;
    walk(expression, [&](Node* node, int) {
        if (IsA(node, Var)) relations.insert(as<Var>(node)->varno);
        return true;
    });
    return relations;
}

std::set<int> tied_to(int start, const std::vector<Relation>& relations, const Nodes& conditions,
                      const Nodes& outputs) {
    std::vector<Relations> ties;
    Relations tied = {start}, in_use = relations_in(as<Node>(list_of(outputs)));
    for (Node* condition : conditions) {
        ties.push_back(relations_in(condition));
        in_use.insert(ties.back().begin(), ties.back().end());
    }
    // Arguments come from relations with lower numbers. A function that nothing uses is not resolved.
    for (int relation = count_of(relations); relation > 0; relation--) {
        Relations arguments = relations_in(relations[relation - 1].computation);
        if (arguments.empty() || in_use.count(relation) == 0) continue;
        in_use.insert(arguments.begin(), arguments.end());
        arguments.insert(relation);
        ties.push_back(arguments);
    }
    for (size_t before = 0; before != tied.size();) {
        before = tied.size();
        for (const Relations& tie : ties) {
            if (any_of(tie, [&](int relation) { return tied.count(relation) > 0; }))
                tied.insert(tie.begin(), tie.end());
        }
    }
    return tied;
}

Chain chain_of(const std::vector<Relation>& relations, const Nodes& conditions, int start,
               const Nodes& outputs, const std::vector<Absence>& absences) {
    Nodes needed = outputs;
    std::vector<Step> last_steps;
    for (const Absence& absence : absences) {
        const Nodes given = given_columns(absence);
        // To test it for rows that nothing leads to would take a scan.
        if (!is_within(relations_in(as<Node>(list_of(given))), tied_to(start, relations, conditions, given)))
            continue;
        append(needed, given);
        last_steps.push_back({absence.relation, absence.tests, true});
    }
    Chain chain{relations, {}, outputs};
    Relations joined;
    for (const int relation : Search(relations, conditions, start).way_to(needed)) {
        joined.insert(relation);
        chain.steps.push_back({relation, {}});
        for (Node* condition : conditions) {
            const Relations read = relations_in(condition);
            if (is_within(read, joined) && (read.count(relation) > 0 || relation == start))
                chain.steps.back().conditions.push_back(condition);
        }
    }
    append(chain.steps, last_steps);
    return chain;
}

void add_if_new(std::vector<Chain>& chains, const Chain& chain) {
    if (!any_of(chains, [&](const Chain& known) { return is_same_chain(known, chain); }))
        chains.push_back(chain);
}

OpExpr* comparison_in(Node* condition) {
    return IsA(condition, OpExpr) ? as<OpExpr>(condition) : sameness_in(condition);
}

std::optional<int> side_looked_up(Node* condition, int relation) {
    const OpExpr* comparison = comparison_in(condition);
    if (comparison == nullptr || pg::call(get_mergejoin_opfamilies, comparison->opno) == NIL)
        return std::nullopt;
    for (const int side : {0, 1}) {
        const Relations others = relations_in(as<Node>(list_nth(comparison->args, 1 - side)));
        if (relations_in(as<Node>(list_nth(comparison->args, side))) == Relations{relation} &&
            !others.empty() && others.count(relation) == 0)
            return side;
    }
    return std::nullopt;
}

bool lacks_index(const Chain& chain, const Step& step) {
    const Nodes values = looked_up_values(chain, step);
    const auto is_indexed = [&](Node* value) {
        return has_index_on(chain.relation_of(step).entry->relid, value);
    };
    return !values.empty() && !any_of(values, is_indexed);
}

Strings index_for(const Chain& chain, const Step& step) {
    Strings columns;
    if (!lacks_index(chain, step)) return columns;
    pg::with_scratch([&] {
        const Nodes values = looked_up_values(chain, step);
        for (Node* value : values) {
            const auto is_looked_up_too = [&](Node* part) {
                return part != value && pg::call(list_member, list_of(values), part);
            };
            if (has_node(value, is_looked_up_too)) continue;
            if (Node* column = column_behind(value)) value = column;
            if (pg::call(contain_mutable_functions, value)) continue;
            const std::string sql = index_column_sql(chain.relation_of(step).entry->relid, value);
            if (!contains(columns, sql)) columns.push_back(sql);
        }
    });
    return columns;
}

}  // namespace loadguard::derive
