// How far a bookmark may advance without passing a row that has yet to commit.
#pragma once

#include "pg/util.hpp"

namespace loadguard {

// An instant before the start of every transaction of this database that a snapshot taken next will not see,
// or nothing if some start is unknown. That snapshot sees every row stamped up to then.
std::optional<TimestampTz> bookmark_horizon();

}  // namespace loadguard
