// The option column_map: the names that a source's columns go by in the target.
#pragma once

#include "pg/query.hpp"

namespace loadguard {

struct MappedName {
    bool is_ignored() const { return column.empty(); }
    bool operator==(const MappedName& other) const {
        return source == other.source && column == other.column;
    }

    std::string source;
    // Empty where the map has null.
    std::string column;
};

using ColumnMap = std::vector<MappedName>;

// Throws unless the jsonb value is an object of names and nulls.
ColumnMap column_map_of(Datum jsonb);
pg::Param as_jsonb(const ColumnMap& map);

}  // namespace loadguard
