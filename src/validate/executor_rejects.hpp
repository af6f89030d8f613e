// Bad rows that only writing them reveals: those that a BEFORE trigger spoils, or a distant foreign key
// refuses.
#pragma once

#include "store/statement.hpp"

namespace loadguard {

// The violation, if the error is one of the target's constraints refusing a row rather than, say, a trigger
// failing.
std::optional<Violation> violation_in(const Job& job, const Error& error);

// Writes ever smaller parts of a statement that failed, and then rolls all back. Rejects the changes at
// fault.
void reject_culprits(const Job& job, const Key& key, Proposal& proposal, const Statement& failed);

// Writes one row of a change set, and rolls back.
std::optional<Error> rehearse_change(const Job& job, const Key& key, const Proposal& proposal,
                                     Operation operation, pg::Row change);

}  // namespace loadguard
