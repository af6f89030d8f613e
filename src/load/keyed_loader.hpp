// Loading a keyed table: one row a key, with the old versions kept in its history.
#pragma once

#include <memory>

#include "model/job.hpp"

namespace loadguard {

std::unique_ptr<Loader> make_keyed_loader(const Job& job);

// Throws if no unique index stands behind the target's key.
Key require_key(const Target& target, const TableDesc& desc);

}  // namespace loadguard
