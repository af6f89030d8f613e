#include "pg/trees.hpp"

extern "C" {
#include "nodes/nodeFuncs.h"
}

namespace loadguard::pg {
namespace {

// Before version 16 the server declares its callbacks without their arguments.
template <typename Result>
auto for_server(Result (*callback)(Node*, void*)) {
#if PG_VERSION_NUM >= 160000
    return callback;
#else
    return reinterpret_cast<Result (*)()>(reinterpret_cast<void (*)()>(callback));
#endif
}

struct TreeWalk {
    Callback<bool(Node*, int)> visit;
    int flags;
    int depth;
};

bool walk_node(Node* node, void* context) {
    const TreeWalk& walk = *static_cast<TreeWalk*>(context);
    if (node == nullptr || !entry([&] { return walk.visit(node, walk.depth); })) return false;
    // The server goes on into an entry's own query or functions by itself.
    if (IsA(node, RangeTblEntry)) return false;
    if (!IsA(node, Query)) return expression_tree_walker(node, for_server(walk_node), context);
    TreeWalk inner{walk.visit, walk.flags, walk.depth + 1};
    return query_tree_walker(reinterpret_cast<::Query*>(node), for_server(walk_node), &inner, walk.flags);
}

Node* rewrite_node(Node* node, void* replace) {
    if (node == nullptr) return nullptr;
    Node* replacement = entry([&] { return (*static_cast<Callback<Node*(Node*)>*>(replace))(node); });
    return replacement != nullptr ? replacement
                                  : expression_tree_mutator(node, for_server(rewrite_node), replace);
}

}  // namespace

void walk_tree(Node* node, JoinAliases aliases, Callback<bool(Node*, int)> visit) {
    TreeWalk walk{
        visit, QTW_EXAMINE_RTES_BEFORE | (aliases == JoinAliases::Skipped ? QTW_IGNORE_JOINALIASES : 0), 0};
    call(walk_node, node, &walk);
}

void walk_expression(Node* expression, Callback<void(const Node*)> visit) {
    walk_tree(expression, JoinAliases::Visited, [&](Node* node, int) {
        visit(node);
        return true;
    });
}

Node* rewritten(Node* expression, Callback<Node*(Node*)> replace) {
    return call([&] { return rewrite_node(expression, &replace); });
}

}  // namespace loadguard::pg
