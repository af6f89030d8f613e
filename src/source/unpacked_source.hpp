// A source with a payload_column, described as if the keys of its payloads were columns.
#pragma once

#include "source/payload_reader.hpp"

namespace loadguard {

// Whether the target follows payloads, and the source has none.
bool lacks_payloads(const Target& target, const TableDesc& source);
// Whether the target follows payloads, and the source has them.
bool has_payloads(const Target& target, const TableDesc& source);

// Throws unless the landing has that column, and it can hold JSON.
int payload_column_of(const Target& target, const TableDesc& landing);

// The landing's own columns in their places, and after them, marked in_payload, one for each column that the
// target or an option wants and the landing lacks. Those of the landing that must feed nothing have no name.
// Without a payload_column it is the landing as it is.
TableDesc unpacked_source(const Target& target, const TableDesc& desc, const TableDesc& landing);

void add_in_payload(TableDesc& source, const pg::Field& field);

// Whether a payload may give the value of this column of the target.
bool can_come_from_payload(const Target& target, const Column& column);

// For a new PSA: likewise, with the keys of the payloads that have landed, and the positions that order_by
// names. Its columns have the names that column_map gives them.
TableDesc psa_shape(const Target& target, const TableDesc& landing);

}  // namespace loadguard
