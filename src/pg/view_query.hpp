// Looking into the definition of a view.
#pragma once

#include "pg/error.hpp"

namespace loadguard::pg {

// Visits every range table entry and expression of a view, those of sub-selects and WITH queries included,
// but not those of the views that it names. The caller holds a lock on the view.
void walk_view(Oid view, Callback<void(const Node*)> visit);

}  // namespace loadguard::pg
