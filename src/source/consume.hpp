// Knowing a source's rows again, and deleting exactly those that a load has read.
#pragma once

#include "load/engine.hpp"

namespace loadguard {

// Both are of the rows that the snapshot sees.
Digest digest_of_rows(Oid source, Snapshot snapshot);
void consume_rows(const Target& target, Oid source, Snapshot snapshot);

}  // namespace loadguard
