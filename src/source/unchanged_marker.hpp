// Knowing unchanged_marker in a typed source, where it takes the form of its column's type.
#pragma once

#include "catalog/target.hpp"
#include "table/table_desc.hpp"

namespace loadguard {

class UnchangedMarker {
public:
    UnchangedMarker(const Target& target, const TableDesc& source);

    bool is_in(pg::Row source_row, int column) const;

private:
    struct Form {
        Datum value;
        int16 length;
        bool by_value;
        // For char(n), which pads it.
        bool is_padded;
    };

    const std::string& text_;
    // By source column; nothing for a type that cannot hold it.
    std::vector<std::optional<Form>> forms_;
};

}  // namespace loadguard
