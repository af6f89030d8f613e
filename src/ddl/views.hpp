// The views that the extension keeps over a target.
#pragma once

#include "catalog/target.hpp"

namespace loadguard {

std::vector<Artefact> existing_views(const Target& target);

// Creates each view, or brings it up to date with the table's columns.
void define_views(Target& target, const std::vector<Artefact>& views);

// The server refuses to drop or retype a column, or to drop a table, while a view reads it. So the views go
// before such a statement, and come back after it.
void set_views_aside(Target& target, bool cascade);
bool has_views_set_aside(const Target& target);
void restore_views(Target& target);

// Before the table is locked for a change that the views must follow, as their readers lock them first too.
void lock_views(const Target& target);

}  // namespace loadguard
