#include "ddl/check_index.hpp"

#include "catalog/artefacts.hpp"
#include "pg/names.hpp"

extern "C" {
#include "commands/defrem.h"
}

namespace loadguard {
namespace {

// Also what tells it from an index of the user's.
constexpr const char* kCheckIndexComment =
    "Lets checks find a load's rows. It goes with the last check that needs it.";

// Whether the view, with those under it, reads the table's row_load_id and compares such a column with
// something. The first alone is true of any SELECT *.
bool looks_up_by_load(Oid view, Oid table) {
    pg::Query query(
        "WITH RECURSIVE reads (relation, number) AS (SELECT $1::oid, 0 UNION"
        "  SELECT d.refobjid, d.refobjsubid FROM reads JOIN pg_rewrite w ON w.ev_class = reads.relation"
        "  JOIN pg_depend d ON d.classid = w.tableoid AND d.objid = w.oid AND d.refclassid = "
        "'pg_class'::regclass)"
        " SELECT WHERE ($2::oid, $3::int) IN (TABLE reads) AND EXISTS (SELECT FROM pg_class"
        "  WHERE oid IN (SELECT relation FROM reads) AND CASE relkind WHEN 'v' THEN pg_get_viewdef(oid) ~ $4 "
        "END)",
        {pg::Param::relation(view), pg::Param::relation(table),
         int64{pg::call(get_attnum, table, kRowLoadId)}, R"(row_load_id"? (=|IN) |= (\S+\.)?"?row_load_id)"});
    return query.has_rows();
}

// Each with whether it is ours.
void for_each_load_index(Oid table, Callback<void(Oid, bool)> visit) {
    std::vector<std::pair<Oid, bool>> indexes;
    pg::Query(
        "SELECT indexrelid, obj_description(indexrelid, 'pg_class') = $3 FROM pg_index"
        " WHERE indrelid = $1 AND indkey[0] = $2 AND indisvalid AND indpred IS NULL",
        {pg::Param::relation(table), int64{pg::call(get_attnum, table, kRowLoadId)}, kCheckIndexComment})
        .for_each([&](pg::Row row) { indexes.emplace_back(row.as_oid(0), row.as_bool(1)); });
    for (const auto& [index, is_ours] : indexes) visit(index, is_ours);
}

void create_check_index(Oid table) {
    const Oid schema = pg::relation_schema(table);
    const std::string name = pg::quote_name(
        pg::call(ChooseRelationName, pg::relation_name(table).c_str(), kRowLoadId, "idx", schema, false));
    const std::string qualified = format("{}.{}", pg::quote_name(pg::schema_name(schema)), name);
    own_ddl(format("CREATE INDEX {} ON {} ({}); COMMENT ON INDEX {} IS {}", name, pg::qualified_name(table),
                   kRowLoadId, qualified, pg::quote_text(kCheckIndexComment)));
    pg::notice(format("created index {}, by which checks find a load's rows", qualified));
}

}  // namespace

void index_for_checks(Oid table, const std::vector<Check>& checks) {
    const bool is_needed = any_of(
        checks, [&](const Check& check) { return looks_up_by_load(pg::find_relation(check.view), table); });
    bool exists = false;
    for_each_load_index(table, [&](Oid index, bool is_ours) {
        exists = true;
        if (is_ours && !is_needed) own_ddl("DROP INDEX " + pg::qualified_name(index));
    });
    if (is_needed && !exists) create_check_index(table);
}

}  // namespace loadguard
