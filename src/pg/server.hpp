// The server headers that nearly every file needs, and the differences between major versions.
#pragma once

// The standard library comes first: the server redefines printf and its relatives.
#include <algorithm>
#include <climits>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

extern "C" {
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapshot.h"
#include "utils/timestamp.h"
}

// make test-asserts turns the extension's assertions on for a server that was built without its own.
#if defined(LOADGUARD_ASSERTIONS) && !defined(USE_ASSERT_CHECKING)
#undef Assert
#define Assert(condition)                                                                              \
    ((condition)                                                                                       \
         ? (void)0                                                                                     \
         : (fprintf(stderr, "TRAP: failed Assert(\"%s\") at %s:%d\n", #condition, __FILE__, __LINE__), \
            abort()))
#endif

namespace loadguard::pg {

inline bool owns_relation(Oid role, Oid relation) {
#if PG_VERSION_NUM >= 160000
    return object_ownercheck(RelationRelationId, relation, role);
#else
    return pg_class_ownercheck(relation, role);
#endif
}

// Whether the server enforces a CHECK constraint: version 18 lets a user declare one without.
inline bool is_enforced(const ConstrCheck& check) {
#if PG_VERSION_NUM >= 180000
    return check.ccenforced;
#else
    return true;
#endif
}

// A for loop over a List, whose own macros are awkward in C++.
template <typename T>
std::vector<T*> items(const List* list) {
    std::vector<T*> result;
    result.reserve(list_length(list));
    for (int i = 0; i < list_length(list); i++) result.push_back(static_cast<T*>(list_nth(list, i)));
    return result;
}

inline std::vector<Oid> oids(const List* list) {
    std::vector<Oid> result;
    result.reserve(list_length(list));
    for (int i = 0; i < list_length(list); i++) result.push_back(list_nth_oid(list, i));
    return result;
}

}  // namespace loadguard::pg
