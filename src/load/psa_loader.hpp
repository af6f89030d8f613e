// Loading a Persistent Staging Area: every change is appended, and nothing is ever altered.
#pragma once

#include <memory>

#include "model/job.hpp"
#include "store/psa_desc.hpp"

namespace loadguard {

std::unique_ptr<Loader> make_psa_loader(const Job& job);

// Throws if no unique index puts the records in order.
Key require_timeline(const Target& target, const PsaDesc& psa);

}  // namespace loadguard
