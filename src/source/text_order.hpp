// Which of two texts stands for the later version: 10 comes after 9, whatever the alphabet says.
#pragma once

#include "source/converter.hpp"

namespace loadguard {

class TextOrder {
public:
    explicit TextOrder(const TextOptions& options);

    // Less than zero if the left is the earlier. Nothing unless both are numbers, LSNs, dates and times, or
    // codes of one layout. A blank is the least.
    std::optional<int> compare(std::string_view left, std::string_view right);

private:
    std::optional<int> compare_numbers(std::string_view left, std::string_view right) const;
    std::optional<int> compare_instants(std::string_view left, std::string_view right);

    const TextOptions& options_;
    Converter to_instant_;
};

}  // namespace loadguard
