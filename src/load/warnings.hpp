// What a load that has run to its end has to tell its caller.
#pragma once

#include "model/job.hpp"

namespace loadguard {

std::vector<Error> warnings_of(const Job& job, const Tally& tally);
std::string stale_rows_note(const Target& target, const Tally& tally);

}  // namespace loadguard
