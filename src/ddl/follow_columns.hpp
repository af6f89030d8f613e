// Making a target's artefacts and options follow changes to its columns. Each is called after the change.
#pragma once

#include "ddl/retyping.hpp"

namespace loadguard {

void follow_added_columns(Target& target, const Strings& names);
void follow_dropped_column(Target& target, const std::string& name);
void follow_renamed_column(Target& target, const std::string& before, const std::string& after);
// All that one statement retyped.
void follow_retyped_columns(Target& target, std::vector<Retyping> retypings);

// A column of a PSA's landing was renamed, and still feeds the same column.
void follow_renamed_landing_column(Target& psa, const std::string& before, const std::string& after);

// Renames a column of the history that holds old values of `original` to <original>_<suffix>, or the like.
void retire_history_column(Target& target, const std::string& name, const std::string& original,
                           const char* suffix);

constexpr const char* kBeforeRetype = "before_retype";
// The columns of the history that hold this one's values as they were before it was retyped.
Strings kept_before_retype(const Target& target, const std::string& column);

void require_not_maintained(const Target& target, const std::string& name, const char* verb);

// Runs ALTER TABLE on an artefact, as its owner.
void alter_artefact(const Target& target, Artefact artefact, const std::string& commands);
bool artefact_has(const Target& target, Artefact artefact, const std::string& column);

}  // namespace loadguard
