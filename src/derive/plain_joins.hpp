// An Influence as plain inner joins: one for each way of taking the forks that matter.
#pragma once

#include "derive/influence.hpp"
#include "table/table_desc.hpp"

namespace loadguard::derive {

struct PlainJoin {
    std::vector<Relation> relations;
    int changed = 0;
    Nodes conditions;
    std::vector<Absence> absences;
    // Null where unknown.
    Nodes columns;
    // Whether it is only for the NULLs that IN or NOT IN meets. Those are rare, and may affect every row.
    bool is_for_nulls = false;
};

// With those of the view's columns. Nothing if there would be too many.
std::optional<std::vector<PlainJoin>> plain_joins(const Influence& influence, const Positions& columns);

}  // namespace loadguard::derive
