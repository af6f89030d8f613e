// The views that the extension keeps over a target.
#pragma once

#include "catalog/target.hpp"

namespace loadguard {

std::vector<Artefact> existing_views(const Target& target);

// Creates each view, or brings it up to date with the table's columns.
void define_views(Target& target, const std::vector<Artefact>& views);

// The server refuses to drop or retype a column while a view reads it. So before such a statement the views
// are set aside: they keep their names and columns, but read nothing. Each of these throws if a user's object
// needs the column, as it would if that were on the table.
void release_dropped_column(Target& target, const std::string& column, DropBehavior behavior);
void release_retyped_column(Target& target, const std::string& column);
bool has_views_set_aside(const Target& target);

// Brings the views that exist up to date, whether or not they are set aside.
void restore_views(Target& target);

// Before their table is dropped, which they would block.
void drop_views(Target& target);

}  // namespace loadguard
