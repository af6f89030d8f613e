// loadguard.row_timeline(): all that happened to one key.
#include "log/column_changes.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "steer/match.hpp"
#include "steer/past_load.hpp"
#include "steer/result_set.hpp"
#include "steer/transitions.hpp"

extern "C" {
#include "catalog/pg_collation.h"
}

namespace loadguard {
namespace {

// Each part of the query gives events as (instant, operation, load, reason, detail, order, changes).
class RowTimeline {
public:
    RowTimeline(const Target& target, Datum key)
        : target_(target),
          shape_(target.relation, NoLock),
          key_(target, shape_, key, "key"),
          columns_(data_columns(target, shape_, all_columns(shape_))) {}

    void list(ResultSet& result) const;

private:
    std::string events(const Transitions& transitions, const std::string& instant, const char* load) const;
    std::string keyed_events() const;
    std::string psa_events() const;
    std::string reject_events() const;

    const Target& target_;
    Shape shape_;
    Match key_;
    Positions columns_;
};

std::string RowTimeline::events(const Transitions& transitions, const std::string& instant,
                                const char* load) const {
    return select_changes_sql(
        shape_, transitions,
        {instant, transitions.operation, load, "NULL::text", "NULL::text", transitions.order});
}

std::string RowTimeline::keyed_events() const {
    const std::string ended = format("(SELECT * FROM {} h WHERE {} OFFSET 0)",
                                     history_rows_sql(target_, shape_), key_.condition("h"));
    const std::string versions = format("(SELECT {} FROM {} h UNION ALL SELECT * FROM {} t WHERE {})",
                                        shape_.column_list(all_columns(shape_)), ended,
                                        target_rows_sql(shape_, {}), key_.condition("t"));
    const Transitions writes{kBeganBySql,
                             format("{} n LEFT JOIN {} o ON o.row_deleted_at = n.row_updated_at AND "
                                    "o._lg_ended_by = 'update' WHERE true",
                                    versions, ended),
                             "n", columns_};
    const Transitions deletes{
        "'delete'::text",
        format("{} o {} WHERE o._lg_ended_by = 'delete'", ended, missing_row_sql(shape_, "n")), "o",
        columns_};
    return format("{} UNION ALL {}", events(writes, "n.row_updated_at", "n.row_load_id"),
                  events(deletes, "o.row_deleted_at", "o._lg_ended_load"));
}

std::string RowTimeline::psa_events() const {
    const PsaShape psa(target_, shape_);
    const std::string records = format("SELECT * FROM {} t WHERE {}",
                                       target_rows_sql(shape_, {"true AS _lg_wanted"}), key_.condition("t"));
    return events(psa_transitions(psa, records, columns_), inscribed_at_sql(target_, psa, "n"),
                  "n.row_load_id");
}

std::string RowTimeline::reject_events() const {
    return format("SELECT NULL, 'reject', _lg_load, _lg_reason, _lg_detail, 0, NULL FROM {} r WHERE {}",
                  artefact_rows_sql(target_, shape_, Artefact::Reject,
                                    {"load_id AS _lg_load", "reject_reason::text AS _lg_reason",
                                     "reject_detail::text AS _lg_detail"}),
                  key_.condition("r"));
}

// The rejects of a held load are left out: they never happened, or approve wrote them again.
void RowTimeline::list(ResultSet& result) const {
    if (!key_.is_key()) {
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE,
                    format("key must name exactly the key columns of {}", shape_.name))
            .with_hint(format("They are: {}.", join(target_.key)));
    }
    pg::RowStore added({{"name", TEXTOID, -1, DEFAULT_COLLATION_OID}, {"added_at", TIMESTAMPTZOID}});
    read_added_columns(target_.id, added);
    pg::Query query(
        format("SELECT coalesce(e.instant, l.stamped_at), e.operation, e.load_id::bigint, l.run_by,"
               " e.changes - ARRAY(SELECT name FROM added WHERE added_at > l.ended_at), e.reason, e.detail"
               " FROM ({} UNION ALL {}) e (instant, operation, load_id, reason, detail, place, changes)"
               " LEFT JOIN LATERAL (SELECT * FROM loadguard.load_log WHERE load_id = e.load_id LIMIT 1) l"
               " ON true WHERE coalesce(l.status, '') NOT IN ('aborted', 'dry_run')"
               " ORDER BY 1 NULLS FIRST, e.place, e.load_id",
               target_.is_psa ? psa_events() : keyed_events(), reject_events()),
        key_.params());
    query.with("added", added).under(pg::take_snapshot()).planned(pg::Planning::ByIndex);
    pg::as_role(shape_.owner, [&] { result.add_all(query); });
}

}  // namespace
}  // namespace loadguard

using namespace loadguard;

SQL_FUNCTION(loadguard_row_timeline) {
    const pg::Arguments arguments(fcinfo);
    const Target target = readable_target(arguments.required_relation("target"));
    ResultSet result(fcinfo);
    pg::with_scratch([&] { RowTimeline(target, arguments.required("key")).list(result); });
    PG_RETURN_VOID();
}
