// Where a view reads tables, and which of their columns can matter to its result.
#pragma once

#include <set>

#include "derive/nodes.hpp"

namespace loadguard::derive {

// One step from a query into what it reads.
struct Descent {
    // A range table entry, or a SubLink.
    Node* into;
    // The part of the FROM clause that holds it. Null for a SubLink in the select list, HAVING and the like.
    Node* place;
};

// A table as one part of the view reads it. What a WITH query reads is a scan for each use of that query.
struct Scan {
    Oid table() const { return entry->relid; }

    std::vector<Descent> route;
    Query* query = nullptr;
    RangeTblEntry* entry = nullptr;
    // Where the FROM clause names it.
    Node** reference = nullptr;
    // The role whose privileges it is read with.
    Oid reader = InvalidOid;
    std::set<AttrNumber> columns;
    // Why any of its rows can affect any row of the view. Empty if that is not known.
    std::string affects_all;
    bool is_behind_barrier = false;

    // Scans that the planner can reach from one another by index share a number. It goes no further than a
    // grouping, a window or a set operation.
    int join_group = 0;
    // Whether every row of that join needs a row of this scan, so that few rows here make the join cheap.
    bool can_drive = true;
};

// The query has had its views expanded. Nothing if there are too many to follow.
std::optional<std::vector<Scan>> find_scans(Query* query);

RangeTblEntry* entry_of(const Query* query, int number);
// The function calls or the VALUES of an entry of that kind, or else nullptr.
Node* computation_of(const RangeTblEntry* entry);
CommonTableExpr* find_with_query(const Query* owner, const RangeTblEntry* entry);
// Whether the planner merges a subquery into the query around it.
bool is_pulled_up(const RangeTblEntry* entry);
bool has_limit(const Query* query);
// Whether it returns one row for all the rows of its FROM clause, even if there are none.
bool aggregates_everything(const Query* query);

}  // namespace loadguard::derive
