// Making a Persistent Staging Area from its landing, or adopting a table as one.
#pragma once

#include "catalog/target.hpp"

namespace loadguard {

// The name is quoted and qualified. The indicator column, if one is named, becomes change_data_indicator.
void create_psa_table(const std::string& name, Oid landing, const Target& options);

void set_up_psa(Target& target, const Target& before);

}  // namespace loadguard
