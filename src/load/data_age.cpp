#include "load/data_age.hpp"

#include <set>

#include "catalog/row_lookup.hpp"
#include "pg/names.hpp"
#include "pg/view_dependencies.hpp"
#include "pg/view_query.hpp"
#include "table/blocks.hpp"

namespace loadguard {
namespace {

// A load does not lock what the query of a materialized view reads.
void add_tables_behind(Oid materialized_view, std::set<Oid>& relations) {
    const std::string sql =
        std::string(pg::kWithReadsSql) +
        " SELECT coalesce(pg_partition_root(c.oid)::oid, c.oid) FROM reads"
        " JOIN pg_class c ON class = 'pg_class'::regclass AND c.oid = object WHERE c.relkind IN ('r', 'p')";
    pg::catalog(sql.c_str(), {pg::Param::relation(materialized_view)},
                [&](pg::Row row) { relations.insert(row.as_oid(0)); });
}

void add_tables_under(Oid relation, std::set<Oid>& relations) {
    if (relation == InvalidOid || !relations.insert(pg::partition_root(relation)).second) return;
    if (pg::relation_kind(relation) == RELKIND_MATVIEW) return add_tables_behind(relation, relations);
    if (pg::relation_kind(relation) != RELKIND_VIEW) return;
    pg::call(check_stack_depth);
    pg::walk_view(relation, [&](const Node* node) {
        if (IsA(node, RangeTblEntry))
            add_tables_under(reinterpret_cast<const RangeTblEntry*>(node)->relid, relations);
    });
}

std::optional<TimestampTz> read_instant(const Job& job, const char* sql, std::vector<pg::Param> params) {
    std::optional<TimestampTz> instant;
    pg::Query query(sql, std::move(params));
    pg::as_extension_owner([&] { instant = query.under(job.snapshot).int64_value(); });
    return instant;
}

// Of the registered tables that this load's sources read, or that are declared to be read, as it sees them.
std::optional<TimestampTz> oldest_input(const Job& job, const Sources& sources) {
    std::set<Oid> relations;
    for (const Oid source : {sources.source, sources.delete_source}) add_tables_under(source, relations);
    // Most loads read nothing that could be a target or a history, and so need no query.
    Strings read;
    for (const Oid relation : relations) {
        if (pg::call(get_attnum, relation, kRowLoadId) != InvalidAttrNumber)
            read.push_back(to_piece(relation));
    }
    if (read.empty() && has_no_pages(extension_relation("declared_dependencies"))) return std::nullopt;
    return read_instant(
        job,
        "SELECT min((SELECT coalesce(data_as_of, stamped_at) FROM loadguard.loads WHERE load_id = s.load_id))"
        " FROM loadguard.registry JOIN loadguard.current_state s USING (target_id)"
        " WHERE target_id <> $1 AND (target = ANY ($2::oid[]) OR history_table = ANY ($2::oid[])"
        "  OR target_id IN (SELECT depends_on_id FROM loadguard.declared_dependencies WHERE target_id = $1))",
        {job.target.id, read});
}

}  // namespace

std::optional<TimestampTz> data_as_of(const Job& job, const Request& request, const Sources& sources) {
    switch (job.purpose) {
        case Purpose::Load:
            return oldest_input(job, sources);
        case Purpose::Approve:
            return read_instant(job, "SELECT data_as_of FROM loadguard.loads WHERE load_id = $1",
                                {holder_of(request.steering->steered_load())});
        case Purpose::RetryRejects:
            return read_instant(
                job, "SELECT coalesce(data_as_of, stamped_at) FROM loadguard.loads WHERE load_id = $1",
                {job.previous.load_id});
        default:
            // An undo brings back what the load before had left.
            return read_instant(
                job,
                "SELECT coalesce(data_as_of, stamped_at) FROM loadguard.loads"
                " WHERE target_id = $1"
                " AND stamped_at < (SELECT stamped_at FROM loadguard.loads WHERE load_id = $2)"
                " ORDER BY stamped_at DESC LIMIT 1",
                {job.target.id, request.steering->steered_load()});
    }
}

}  // namespace loadguard
