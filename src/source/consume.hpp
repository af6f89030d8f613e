// Knowing a source's rows again, and deleting exactly those that a load has read.
#pragma once

#include "load/engine.hpp"

namespace loadguard {

// Both are of the rows that the snapshot of a pg::Moment sees, in the partitions and inheritance children
// that the source had then. A row that has been changed since, by anyone, is not consumed.
Digest digest_of_rows(Oid source, Snapshot snapshot);
void consume_rows(const Target& target, Oid source, Snapshot snapshot);

}  // namespace loadguard
