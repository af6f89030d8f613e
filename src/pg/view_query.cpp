#include "pg/view_query.hpp"

extern "C" {
#include "access/relation.h"
#include "rewrite/rewriteHandler.h"
}

namespace loadguard::pg {

void walk_view(Oid view, Callback<void(const Node*)> visit) {
    // A copy, as the callback may take a lock, and that may rebuild the relation's own.
    walk_expression(reinterpret_cast<Node*>(view_query(view)), visit);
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
