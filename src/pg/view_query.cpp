#include "pg/view_query.hpp"

extern "C" {
#include "access/relation.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
}

namespace loadguard::pg {
namespace {

bool collect_nodes(Node* node, void* nodes) {
    if (node == nullptr) return false;
    List*& list = *static_cast<List**>(nodes);
    list = lappend(list, node);
    // The caller goes on into the entry's own query or functions.
    if (IsA(node, RangeTblEntry)) return false;
#if PG_VERSION_NUM >= 160000
    const auto walker = collect_nodes;
#else
    const auto walker = reinterpret_cast<bool (*)()>(reinterpret_cast<void (*)()>(collect_nodes));
#endif
    if (!IsA(node, Query)) return expression_tree_walker(node, walker, nodes);
    return query_tree_walker(reinterpret_cast<::Query*>(node), walker, nodes, QTW_EXAMINE_RTES_BEFORE);
}

}  // namespace

void walk_view(Oid view, Callback<void(const Node*)> visit) {
    // A copy, as the callback may take a lock, and that may rebuild the relation's own.
    walk_expression(reinterpret_cast<Node*>(view_query(view)), visit);
}

void walk_expression(Node* expression, Callback<void(const Node*)> visit) {
    List* nodes = NIL;
    call(collect_nodes, expression, &nodes);
    for (const Node* node : items<Node>(nodes)) visit(node);
}

::Query* view_query(Oid view) {
    return call([&] {
        Relation relation = relation_open(view, NoLock);
        auto* query = static_cast<::Query*>(copyObjectImpl(get_view_query(relation)));
        relation_close(relation, NoLock);
        return query;
    });
}

Oid reader_of_view(Oid view) {
    return call([&] {
        Relation relation = relation_open(view, NoLock);
        const bool is_owners =
            relation->rd_rel->relkind == RELKIND_VIEW && !RelationHasSecurityInvoker(relation);
        const Oid role = is_owners ? relation->rd_rel->relowner : GetUserId();
        relation_close(relation, NoLock);
        return role;
    });
}

bool is_security_barrier(Oid view) {
    return call([&] {
        Relation relation = relation_open(view, NoLock);
        const bool is_barrier = RelationIsSecurityView(relation);
        relation_close(relation, NoLock);
        return is_barrier;
    });
}

}  // namespace loadguard::pg
