// The tables that can be loaded.
#pragma once

#include "shape/shape.hpp"

namespace loadguard {

// Throws, with the reason, for a table that a load would misread or only half load.
void require_supported(const Shape& shape);

}  // namespace loadguard
