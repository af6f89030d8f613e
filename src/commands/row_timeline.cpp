// loadguard.row_timeline(): all that happened to one key.
#include "catalog/column_changes.hpp"
#include "commands/past_load.hpp"
#include "commands/readers.hpp"
#include "commands/row_events.hpp"
#include "load/relations_read.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "pg/result_set.hpp"

extern "C" {
#include "catalog/pg_collation.h"
}

namespace loadguard {
namespace {

// The rejects of a held load are left out: they never happened, or approve wrote them again.
void list_events(const Target& target, const std::string& key, pg::ResultSet& result) {
    pg::Moment moment(relations_read(target));
    Snapshot snapshot = moment.snapshot();
    pg::RowStore events(RowEvents::fields());
    gather(target, RowEvents{key}, snapshot, events);
    pg::RowStore added({{"name", TEXTOID, -1, DEFAULT_COLLATION_OID}, {"added_at", TIMESTAMPTZOID}});
    read_added_columns(target.id, added);
    pg::Query query(
        "SELECT coalesce(e.instant, l.stamped_at), e.operation, e.load_id, l.run_by,"
        " e.changes - ARRAY(SELECT name FROM added WHERE added_at > l.ended_at), e.reason, e.detail"
        " FROM events e LEFT JOIN LATERAL (SELECT * FROM loadguard.load_log WHERE load_id = e.load_id"
        " LIMIT 1) l ON true WHERE coalesce(l.status, '') NOT IN ('aborted', 'dry_run')"
        " ORDER BY 1 NULLS FIRST, e.place, e.load_id");
    query.with("events", events).with("added", added).under(snapshot).planned(pg::Planning::ByIndex);
    pg::as_role(pg::relation_owner(target.relation), [&] { result.add_all(query); });
}

}  // namespace

SQL_FUNCTION(loadguard_row_timeline) {
    const pg::Arguments arguments(fcinfo);
    const Oid relation = arguments.required_relation("target");
    pg::ResultSet result(fcinfo);
    const std::string key = pg::value_text(arguments.required("key"), JSONBOID);
    between_loads(relation,
                  [&] { pg::with_scratch([&] { list_events(readable_target(relation), key, result); }); });
    PG_RETURN_VOID();
}

}  // namespace loadguard
