// loadguard.as_of() and loadguard.create_views(): reading a target by time.
#include "catalog/artefacts.hpp"
#include "catalog/lost_rows.hpp"
#include "commands/past_load.hpp"
#include "commands/readers.hpp"
#include "ddl/views.hpp"
#include "load/relations_read.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "pg/result_set.hpp"
#include "store/version_queries.hpp"

namespace loadguard {
namespace {

Oid table_of_row_type(FunctionCallInfo call_info) {
    const Oid table = pg::call([&] { return get_typ_typrelid(get_fn_expr_argtype(call_info->flinfo, 0)); });
    if (table != InvalidOid) return table;
    throw Error(ERRCODE_WRONG_OBJECT_TYPE, "the first argument of as_of must have a table's row type")
        .with_hint("Call it as loadguard.as_of(NULL::my_table, '2025-01-31').");
}

void require_not_purged(const Target& target, TimestampTz instant) {
    const std::optional<TimestampTz> purged_until = history_purged_until(target.id);
    if (!purged_until || instant >= *purged_until) return;
    throw refusal(format("the history of {} at that time has been purged or replaced", target.name),
                  format("The earliest time left is {}.", pg::call(timestamptz_to_str, *purged_until)));
}

void warn_of_lost_rows(const Target& target, TimestampTz instant, Snapshot snapshot) {
    if (!has_lost_rows_since_instant(target, instant, snapshot)) return;
    pg::warn(Error(ERRCODE_WARNING,
                   format("{} at that time may be incomplete, as rows have since left it without history",
                          target.name))
                 .with_detail(kLostRowsDetail));
}

// $1 is the instant.
std::string as_of_sql(const Target& target, const TableDesc& desc) {
    if (target.is_psa) {
        const PsaDesc psa(target, desc);
        return format("SELECT * FROM ({}) t WHERE {}",
                      latest_records_sql(psa, "t.*", inscribed_at_sql(target, psa, "t") + " <= $1"),
                      is_live_sql(psa));
    }
    const Strings as_it_stood = strings_of(desc.columns, [](const Column& column) {
        return column.name == kRowDeletedAt ? kEndOfTimeSql : pg::quote_name(column.name);
    });
    return format(
        "SELECT * FROM {} t WHERE row_updated_at <= $1"
        " UNION ALL SELECT {} FROM {} h WHERE row_updated_at <= $1 AND row_deleted_at > $1",
        target_rows_sql(desc, {}), join(as_it_stood), history_rows_sql(target, desc));
}

}  // namespace

SQL_FUNCTION(loadguard_as_of) {
    const Oid relation = table_of_row_type(fcinfo);
    const TimestampTz instant = DatumGetTimestampTz(pg::Arguments(fcinfo).required("at"));
    pg::ResultSet result(fcinfo);
    const auto read = [&] {
        const Target target = readable_target(relation);
        pg::Moment moment(relations_read(target));
        // In this order, so that a purge in between is not missed.
        Snapshot snapshot = moment.snapshot();
        require_not_purged(target, instant);
        warn_of_lost_rows(target, instant, snapshot);
        const TableDesc desc(relation, NoLock);
        pg::Query query(as_of_sql(target, desc), {pg::Param::instant(instant)});
        as_reader_of(desc.id, [&] { result.add_all(query.under(snapshot)); });
    };
    between_loads(relation, [&] { pg::with_scratch(read); });
    PG_RETURN_VOID();
}

SQL_FUNCTION(loadguard_create_views) {
    const Oid relation = pg::Arguments(fcinfo).required_relation("target");
    require_primary("create views");
    require_owner(relation);
    lock_target(relation);
    Target target = require_target(relation);
    define_views(target, {Artefact::Versions, Artefact::Changes});
    index_table(relation, {target.is_psa ? kRowInsertedAt : kRowUpdatedAt});
    if (!target.is_psa) {
        for (const char* column : {kRowUpdatedAt, kRowDeletedAt})
            index_artefact(target, Artefact::History, {column});
    }
    PG_RETURN_VOID();
}

}  // namespace loadguard
