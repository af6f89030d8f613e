#include "store/artefact_rows.hpp"

#include "catalog/artefacts.hpp"

extern "C" {
#include "access/table.h"
#include "access/xact.h"
#include "storage/bufmgr.h"
}

namespace loadguard {

void insert_into_artefact(const Job& job, Artefact artefact, const pg::RowStore& rows,
                          const std::vector<ExtraColumn>& extras, const std::string& condition) {
    if (rows.empty()) return;
    const Positions columns = artefact_columns(artefact, job.target, job.desc);
    const std::string sql =
        format("INSERT INTO {} ({}, {}) SELECT {}, {} FROM new_rows WHERE {}",
               job.target.artefact_name(artefact), artefact_column_list(artefact, job.desc, columns),
               join(strings_of(extras, [](const ExtraColumn& extra) { return extra.name; })),
               job.desc.column_list(columns),
               join(strings_of(extras, [](const ExtraColumn& extra) { return extra.sql; })), condition);
    pg::as_role(job.desc.owner, [&] { pg::Query(sql, {job.load_id}).with("new_rows", rows).run(); });
}

int64 count_blocks(Oid table) {
    return pg::call([&] {
        Relation relation = table_open(table, AccessShareLock);
        const BlockNumber blocks = RelationGetNumberOfBlocks(relation);
        table_close(relation, NoLock);
        return blocks;
    });
}

bool has_no_pages(Oid table) {
    // Under SERIALIZABLE the caller must read the table, to take a predicate lock.
    return !is_remote(table) && !IsolationIsSerializable() && count_blocks(table) == 0;
}

}  // namespace loadguard
