#include "store/artefact_rows.hpp"

#include "catalog/artefacts.hpp"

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

}  // namespace loadguard
