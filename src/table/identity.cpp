#include "table/identity.hpp"

#include "pg/names.hpp"
#include "pg/scope.hpp"

namespace loadguard {

bool acts_for_owner_of(Oid table) {
    return is_remote(table) && pg::call(pg::owns_relation, GetUserId(), table);
}

void as_owner_of(Oid table, Action action) {
    acts_for_owner_of(table) ? pg::with_pinned_search_path(action)
                             : pg::as_role(pg::relation_owner(table), action);
}

void as_reader_of(Oid table, Action action) {
    is_remote(table) ? pg::with_pinned_search_path(action) : pg::as_role(pg::relation_owner(table), action);
}

}  // namespace loadguard
