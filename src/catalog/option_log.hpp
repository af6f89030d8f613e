// Recording who changed how a table is loaded: loadguard.option_changes.
#pragma once

#include "catalog/option_values.hpp"

namespace loadguard {

// Does nothing if the values are the same.
void log_option_change(const Target& target, const std::string& option, const OptionText& old_value,
                       const OptionText& new_value);

// While the target is still in the registry. The table may have been dropped.
void log_unregistering(const Target& target);

// Compares a target's options, its registered_by, its bookmark and its watermark with what they were when
// this was made.
class OptionChanges {
public:
    explicit OptionChanges(const Target& target);
    void log() const;

private:
    Target target_;
    std::vector<OptionValue> before_;
};

}  // namespace loadguard
