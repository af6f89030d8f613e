// Looking a value up by the index on the column that it is made from. No index can hold the day of a
// timestamptz, but the rows of one day lie in a short range of the column.
#pragma once

#include "derive/nodes.hpp"

namespace loadguard::derive {

// The column of which a value is a wider integer, or a converted or truncated time. Otherwise nullptr.
Node* column_behind(Node* value);
// Conditions on such a column of the relation that follow from one on the value: that it is NULL, or that it
// equals a value of other relations.
Nodes bounds_from(Node* condition, int relation);

}  // namespace loadguard::derive
