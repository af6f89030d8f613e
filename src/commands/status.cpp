// The parts of loadguard.status and loadguard.suggest_thresholds() that plain SQL cannot do.
#include "commands/past_load.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "pg/result_set.hpp"

namespace loadguard {

SQL_FUNCTION(loadguard_open_rejects) {
    const Target target = readable_target(pg::Arguments(fcinfo).required_relation("target"));
    if (target.artefact(Artefact::Reject) == InvalidOid) PG_RETURN_NULL();
    pg::Query count(format("SELECT count(*) FROM ONLY {} WHERE resolved_by_load_id IS NULL",
                           target.artefact_name(Artefact::Reject)));
    int64 open = 0;
    as_reader_of(target.relation,
                 [&] { open = count.planned(pg::Planning::ByIndex).int64_value().value_or(0); });
    return Int64GetDatum(open);
}

SQL_FUNCTION(loadguard_suggest_thresholds) {
    const Target target = readable_target(pg::Arguments(fcinfo).required_relation("target"));
    pg::ResultSet result(fcinfo);
    pg::Query suggestion("SELECT * FROM loadguard.threshold_suggestion($1)", {target.id});
    pg::as_extension_owner([&] { result.add_all(suggestion); });
    PG_RETURN_VOID();
}

}  // namespace loadguard
