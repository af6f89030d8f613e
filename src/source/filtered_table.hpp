// Seeing through a view that only projects and filters a table.
#pragma once

#include "table/table_desc.hpp"

namespace loadguard {

// Its expressions are over the columns of the table, as the only relation of a query.
struct FilteredTable {
    // Locks the views that it goes through, and the table. Given a table, it is that, with no filter. Throws,
    // with the reason, unless the filter and the column are sure to give again what they gave.
    FilteredTable(Oid source, const Column* source_column);

    Oid table;
    // Whether its partitions and inheritance children are read too.
    bool with_children = true;
    // True for the rows that the source shows; nullptr if it shows all.
    Node* filter = nullptr;
    // The value of the source's column, if one was given.
    Node* column = nullptr;
};

}  // namespace loadguard
