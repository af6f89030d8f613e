// Writing rows to a target's artefacts, which is always done as the target's owner.
#pragma once

#include "model/job.hpp"

namespace loadguard {

struct ExtraColumn {
    const char* name;
    std::string sql;  // over the store's fields; $1 is the load
};

// Inserts the rows of a store, whose first fields are the target's columns.
void insert_into_artefact(const Job& job, Artefact artefact, const pg::RowStore& rows,
                          const std::vector<ExtraColumn>& extras, const std::string& condition = "true");

}  // namespace loadguard
