// The tables that can be loaded.
#pragma once

#include "table/table_desc.hpp"

namespace loadguard {

[[noreturn]] void refuse(const TableDesc& desc, const std::string& reason, const std::string& hint);

// Throws, with the reason, for a table that a load would misread or only half load.
void require_supported(const TableDesc& desc);

}  // namespace loadguard
