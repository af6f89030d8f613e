// What the values of a delete flag mean: by the option `operations`, or else by the usual words.
#pragma once

#include <unordered_map>

#include "model/event.hpp"
#include "source/converter.hpp"

namespace loadguard {

class Operations {
public:
    // Throws if the option is not valid.
    explicit Operations(const Target& target);

    // Whether the option is set.
    bool is_mapped() const { return !mapped_.empty(); }
    bool can_truncate() const;

    // Upsert, Delete, Truncate, Skip or UnknownFlag.
    EventKind meaning_of(std::string_view flag);
    // For a flag whose meaning is unknown, or that is NULL.
    Violation problem_with(const std::string& column, const std::optional<std::string>& flag) const;

private:
    EventKind meaning_of_time(std::string_view flag);

    bool is_psa_;
    std::unordered_map<std::string, EventKind> mapped_;
    MemoryContext context_ = CurrentMemoryContext;
    TextOptions day_first_, month_first_;
    std::vector<Converter> to_time_;
};

}  // namespace loadguard
