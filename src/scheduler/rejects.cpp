#include "scheduler/rejects.hpp"

#include "pg/names.hpp"
#include "table/blocks.hpp"

namespace loadguard {
namespace {

void read_open_rejects(const Target& target, const char* columns, pg::RowCallback visit) {
    const Oid table = target.artefact(Artefact::Reject);
    if (table == InvalidOid || has_no_pages(table)) return;
    const std::string sql = format("SELECT {} FROM ONLY {} WHERE resolved_by_load_id IS NULL", columns,
                                   target.artefact_name(Artefact::Reject));
    as_owner_of(target.relation, [&] { pg::Query(sql).for_each(visit); });
}

}  // namespace

OpenRejectCounts count_open_rejects(const Target& target) {
    OpenRejectCounts counts;
    read_open_rejects(target,
                      "count(*) FILTER (WHERE reject_reason IN ('foreign_key', 'uniqueness')),"
                      " count(*) FILTER (WHERE reject_reason = 'foreign_key' AND operation = 'delete')",
                      [&](pg::Row row) {
                          counts = {row.as_int64(0), row.as_int64(1)};
                      });
    return counts;
}

std::string digest_of_open_rejects(const Target& target) {
    std::string digest;
    read_open_rejects(target,
                      "sum(DISTINCT hashtextextended(concat(operation, reject_reason, reject_detail, "
                      "source_row), 0))::text",
                      [&](pg::Row row) { digest = row.as_text(0); });
    return digest;
}

Strings loads_with_open_rejects(const Target& target) {
    Strings load_ids;
    read_open_rejects(target, "DISTINCT load_id::bigint",
                      [&](pg::Row row) { load_ids.push_back(std::to_string(row.as_int64(0))); });
    return load_ids;
}

}  // namespace loadguard
