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

int64 count_blocks(Oid table);

// Whether a table has no pages, which is cheaper to ask than to plan a statement that finds nothing.
bool has_no_pages(Oid table);

}  // namespace loadguard
