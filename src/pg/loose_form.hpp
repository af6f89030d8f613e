// Comparing names as people spell them.
#pragma once

#include "pg/util.hpp"

namespace loadguard {

// A name without its case, spaces and punctuation. Names match if that is equal and not empty.
std::string loose_form(std::string_view name);

}  // namespace loadguard
