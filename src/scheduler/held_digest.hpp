// Telling whether two aborted loads hold the same change.
#pragma once

#include "catalog/target.hpp"

namespace loadguard {

// Nothing if the load holds no change.
std::optional<std::string> digest_of_held_change(const Target& target, int64 load_id);

}  // namespace loadguard
