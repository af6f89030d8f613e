// In a delete, Debezium fills the NOT NULL columns that the source's replica identity lacks with zeros.
#pragma once

#include "model/job.hpp"

namespace loadguard {

// Whether a part of the key could be such a zero. Nothing tells it from a real one.
bool may_have_stand_in(const Job& job, pg::Row deleted);

}  // namespace loadguard
