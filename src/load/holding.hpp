// Keeping the change of an aborted load or a dry run, for review and for approve.
#pragma once

#include "load/consuming.hpp"
#include "load/sources.hpp"

namespace loadguard {

// Drops the target's held changes, but for one. Returns their loads.
std::vector<int64> clear_held(const Target& target, std::optional<int64> except);

// Call once the engine has written the rows. The state is what the load would have left.
void record_held(const Job& job, Engine& engine, const std::optional<Consumption>& consumption,
                 const TargetState& state, const std::vector<Error>& warnings);

// The rows that a load wrote to the reject table or to a held table.
int64 rows_of_load(const Target& target, Artefact artefact, int64 load_id, Identity identity,
                   Snapshot snapshot = nullptr);

}  // namespace loadguard
