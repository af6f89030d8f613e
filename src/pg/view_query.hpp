// Looking into the definition of a view.
#pragma once

#include "pg/trees.hpp"

namespace loadguard::pg {

// Visits every range table entry and expression of a view, those of sub-selects and WITH queries included,
// but not those of the views that it names. The caller holds a lock on the view.
void walk_view(Oid view, Callback<void(const Node*)> visit);

// A copy of the query of a locked view.
::Query* view_query(Oid view);
bool is_security_barrier(Oid view);
// The role with whose privileges the view reads what it names. For any other relation, the current one.
Oid reader_of_view(Oid view);

}  // namespace loadguard::pg
