// For suggest_table: columns that are filled and unique throughout a file.
#pragma once

#include "commands/suggested_types.hpp"

namespace loadguard {

// Their positions, or none. The names are the table's. Call under pg::with_fixed_formats().
std::vector<int> suggest_key(FileReader& file, const SuggestedTypes& types, const Strings& names);

}  // namespace loadguard
