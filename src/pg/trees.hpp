// Going through the server's query trees.
#pragma once

#include "pg/error.hpp"

extern "C" {
#include "nodes/parsenodes.h"
}

namespace loadguard::pg {

// A join lists the expressions that all its columns stand for, whether or not the query uses them.
enum class JoinAliases : uint8 { Visited, Skipped };

// Visits a node, which may be nullptr, and all below it, with the number of queries entered on the way. A
// visitor that returns false is not shown what is below that node.
void walk_tree(Node* node, JoinAliases aliases, Callback<bool(Node*, int depth)> visit);
// Visits them all.
void walk_expression(Node* expression, Callback<void(const Node*)> visit);

// A copy in which each node for which the callback gives another is replaced. Subqueries are not entered.
Node* rewritten(Node* expression, Callback<Node*(Node*)> replace);

}  // namespace loadguard::pg
