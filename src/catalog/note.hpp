// The setting loadguard.note: why what is being done is done.
#pragma once

#include "pg/util.hpp"

namespace loadguard {

// Nothing if it is not set, or empty.
std::optional<std::string> current_note();

}  // namespace loadguard
