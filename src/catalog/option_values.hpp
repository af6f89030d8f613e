// A target's options as text, for those who treat all options alike.
#pragma once

#include "catalog/target.hpp"

namespace loadguard {

using OptionText = std::optional<std::string>;

struct OptionValue {
    std::string name;
    Oid type;
    // As SQL reads them back. The default is that of the registry's column.
    OptionText value, default_value;
};

// An option is an argument of a function that registers, with a column of its name in the registry.
std::vector<OptionValue> read_option_values(const Target& target);

}  // namespace loadguard
