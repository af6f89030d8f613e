// A load judges its rows before BEFORE ROW triggers see them. This looks at what they have then written.
#pragma once

#include "store/statement.hpp"

namespace loadguard {

// Call after the statement has run, and before its history is written. An update that a trigger has made a
// no-op then counts as skipped. Throws if the history would be untrue, and adds warnings to the tally.
void review_trigger_effects(const Job& job, TableReader& table, Proposal& proposal, Statement& statement);

}  // namespace loadguard
