// What a load or a reader must lock before it takes its snapshot: the relations to give a pg::Moment.
#pragma once

#include "model/job.hpp"
#include "pg/moment.hpp"

namespace loadguard {

// The table, and the artefacts that hold its past, its rejects and its held changes.
std::vector<Oid> relations_read(const Target& target);

// Those, the job's sources, and the other ends of the table's foreign keys.
std::vector<Oid> relations_read(const Job& job);

}  // namespace loadguard
