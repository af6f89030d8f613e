// Taking and checking a target's options.
#pragma once

#include "catalog/target.hpp"
#include "pg/function.hpp"

namespace loadguard {

// Stores the arguments that are not NULL, each in the registry column of its name.
void store_options(Target& target, const pg::Arguments& arguments);
void reset_option(Target& target, const std::string& name);

// The checks that need no source. They may respell column names as the table has them.
void check_options(Target& target);
// A source that was not just named may be missing, as it can be dropped and made again.
void check_sources(const Target& target, const Target& before);

}  // namespace loadguard
