// Loading a Persistent Staging Area: every change is appended, and nothing is ever altered.
#pragma once

#include <memory>

#include "model/job.hpp"

namespace loadguard {

std::unique_ptr<Loader> make_psa_loader(const Job& job);

}  // namespace loadguard
