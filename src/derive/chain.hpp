// A join as a chain of lookups: from the rows of one relation, through as few others as will do.
#pragma once

#include "derive/influence.hpp"

namespace loadguard::derive {

struct Step {
    int relation;
    // Those that can be tested once it is joined.
    Nodes conditions;
    // It then joins nothing, but drops the rows that had a partner there both before and after the changes.
    bool is_absence = false;
};

struct Chain {
    const Relation& relation_of(const Step& step) const { return relations[step.relation - 1]; }

    std::vector<Relation> relations;
    // The first is the start.
    std::vector<Step> steps;
    Nodes outputs;
};

// It leaves out the relations that are not on the way to the outputs, and so may give more rows than the
// join.
Chain chain_of(const std::vector<Relation>& relations, const Nodes& conditions, int start,
               const Nodes& outputs, const std::vector<Absence>& absences = {});
void add_if_new(std::vector<Chain>& chains, const Chain& chain);

// The relations whose columns an expression reads.
std::set<int> relations_in(Node* expression);
// The relations that conditions and function arguments tie to one, itself included.
std::set<int> tied_to(int start, const std::vector<Relation>& relations, const Nodes& conditions,
                      const Nodes& outputs);

// Where the condition says that some value of a relation equals a value of others: which of its two sides the
// first is.
std::optional<int> side_looked_up(Node* condition, int relation);
// The = or IS DISTINCT FROM of such a condition.
OpExpr* comparison_in(Node* condition);

// Whether a step finds its table's rows by equality, but no index has any of the values that it looks up.
bool lacks_index(const Chain& chain, const Step& step);
// The columns, as SQL, of an index that would serve it. None if it needs none, or none can.
Strings index_for(const Chain& chain, const Step& step);

}  // namespace loadguard::derive
