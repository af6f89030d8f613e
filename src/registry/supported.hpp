// The tables that can be loaded.
#pragma once

#include "shape/shape.hpp"

namespace loadguard {

[[noreturn]] void refuse(const Shape& shape, const std::string& reason, const std::string& hint);

// Throws, with the reason, for a table that a load would misread or only half load.
void require_supported(const Shape& shape);

}  // namespace loadguard
