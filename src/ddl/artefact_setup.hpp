// What keyed targets and PSAs share of bringing their artefacts in line with the table.
#pragma once

#include "catalog/target.hpp"

namespace loadguard {

// Gives the columns their ids, and makes the artefact tables and indexes that are missing, but for the
// staging table.
void complete_artefacts(Target& target);
// Only the indexes.
void complete_indexes(const Target& target);

}  // namespace loadguard
