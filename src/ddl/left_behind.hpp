// Warnings for a change that open rejects or remembered deletes cannot follow. Each is called while the
// artefacts still have what is to be lost.
#pragma once

#include "catalog/artefacts.hpp"

namespace loadguard {

// By a constraint, as Citus gives no rows to any SELECT while an ALTER TABLE runs.
bool holds_for_all_rows(const Target& target, Artefact artefact, const std::string& condition);

// The column is about to be NULL in each tombstone in which the given SQL is.
void warn_of_lost_positions(const Target& target, const std::string& column, const std::string& new_value);
// The order_by option has changed. A tombstone keeps only the columns that it named at the time.
void warn_of_unplaced_deletes(const Target& target, const Strings& old_order);
// Options have changed. A reject keeps its operation, and which of its values stood for "unchanged".
void warn_of_misread_rejects(const Target& target, const Target& before);
// A column has been added under this name, or has been given it.
void warn_of_unfilled_rejects(const Target& target, const std::string& column);
// A column is retyped with a USING clause that is more than a cast.
void warn_of_unconverted_rejects(const Target& target, const std::string& column);
// The table is unregistered, and its artefacts stay.
void warn_of_forgotten_state(const Target& target);

}  // namespace loadguard
