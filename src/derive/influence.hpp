// Which rows of a view can a changed row of one scan affect?
//
// The answer is one flat join: the changed row, other tables, conditions between them, and the view's columns
// as expressions over them. Run over the old and the new versions of those tables, it gives every affected
// row, and perhaps more. It stays simple by leaving out what it cannot express:
//
// - An aggregate, a window function or a subquery's verdict is *unknown*. A condition on one is dropped.
// - A change under GROUP BY, PARTITION BY, DISTINCT or a set operation affects its whole group. So the row is
//   joined, on the group's columns, to a second copy of what the query reads.
// - A row of an outer join may or may not have its partner, and a row of a UNION comes from either side.
//   Each is a *fork*. A *choice* is a value that depends on the branch taken, and a condition may hold only
//   on some.
#pragma once

#include "derive/scans.hpp"

namespace loadguard::derive {

// One relation of the join. A Var refers to it by its index, from 1.
struct Relation {
    bool is_table() const { return entry != nullptr && entry->rtekind == RTE_RELATION; }

    // Null for rows that are only in a store.
    RangeTblEntry* entry = nullptr;
    // For a function or VALUES: computation_of() the entry, in terms of the other relations.
    Node* computation = nullptr;
};

struct Fork {
    int branches = 2;
    // A bit for each branch that only a NULL takes, where IN or NOT IN meets one.
    uint32 null_branches = 0;
};

// Some branches of a fork, as bits.
struct Branches {
    int fork;
    uint32 bits;
};

struct Condition {
    Node* test;
    // It holds where all of these are taken.
    std::vector<Branches> only_on;
};

// No row of a table passes the tests, either before the changes or else after them.
struct Absence {
    int relation;
    Nodes tests;
    std::vector<Branches> only_on;
};

struct Choice {
    int fork;
    Nodes by_branch;
};

// Vars of these numbers are no columns. The second is the first of the choices.
constexpr int kUnknown = 1 << 20;
constexpr int kFirstChoice = kUnknown + 1;

struct Influence {
    std::vector<Relation> relations;
    // The one that holds the changed rows.
    int changed = 0;
    std::vector<Condition> conditions;
    std::vector<Absence> absences;
    std::vector<Fork> forks;
    std::vector<Choice> choices;
    Nodes columns;
};

Influence influence_of(Query* view, const Scan& scan);

}  // namespace loadguard::derive
