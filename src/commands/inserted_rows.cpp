#include "commands/inserted_rows.hpp"

#include "store/version_queries.hpp"

namespace loadguard {
namespace {

// In its SQL, $1 is the load.
struct Search {
    // Of a version aliased as t. An update leaves row_inserted_at behind.
    const char* is_inserted() const {
        return target.is_psa ? "t.row_load_id = $1"
                             : "t.row_load_id = $1 AND t.row_inserted_at >= t.row_updated_at";
    }

    void run(pg::Query& query) const {
        pg::as_role(desc.owner, [&] { query.under(snapshot).into(rows); });
    }

    void in_blocks(const Strings& blocks) const {
        if (blocks.empty()) return;
        pg::Query query(format("SELECT t.* FROM unnest($2::bigint[]) block, LATERAL (SELECT * FROM {} t"
                               " WHERE {} AND {} OFFSET 0) t",
                               only_sql(desc.id), kIsInBlockSql, is_inserted()),
                        {load_id, blocks});
        run(query.planned(pg::Planning::ByTupleId));
    }

    void in_target() const {
        pg::Query query(format("SELECT * FROM {} t WHERE {}", only_sql(desc.id), is_inserted()), {load_id});
        run(query);
    }

    // Stops once the store has as many rows as expected.
    void in_history(int64 ended_from) const {
        if (target.is_psa || is_complete()) return;
        const std::optional<int64> missing = expected ? std::optional(*expected - rows.size()) : std::nullopt;
        pg::Query query(
            format("SELECT {} FROM {} t WHERE t._lg_ended_load >= $2 AND {} LIMIT $3",
                   desc.column_list(all_columns(desc)), history_rows_sql(target, desc), is_inserted()),
            {load_id, ended_from, missing});
        run(query.planned(pg::Planning::ByIndex));
    }

    bool is_complete() const { return expected && rows.size() >= *expected; }

    const Target& target;
    const TableDesc& desc;
    Snapshot snapshot;
    int64 load_id;
    std::optional<int64> expected;
    pg::RowStore& rows;
};

}  // namespace

void InsertedRows::find(const Target& target, const TableDesc& desc, CatalogAccess& catalog,
                        Snapshot snapshot, pg::RowStore& rows) const {
    const Trace trace = is_logged ? catalog.trace_of(load_id, desc.id) : Trace{};
    const Search search{target, desc, snapshot, load_id, trace.inserted, rows};
    if (search.is_complete()) return;
    search.in_blocks(trace.blocks);
    if (trace.inserted && first_later_load) search.in_history(*first_later_load);
    if (search.is_complete()) return;
    // The load was large, or rows have moved or gone.
    rows.clear();
    search.in_target();
    search.in_history(0);
}

}  // namespace loadguard
