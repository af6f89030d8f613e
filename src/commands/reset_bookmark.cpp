// loadguard.reset_bookmark(): having the next load read again what an earlier one read.
#include "catalog/option_log.hpp"
#include "catalog/state.hpp"
#include "catalog/target.hpp"
#include "pg/function.hpp"
#include "source/watermark.hpp"

namespace loadguard {

SQL_FUNCTION(loadguard_reset_bookmark) {
    const pg::Arguments arguments(fcinfo);
    const Oid relation = arguments.required_relation("target");
    require_primary("reset a bookmark");
    require_privileges(relation, ACL_SELECT | ACL_INSERT | ACL_UPDATE);
    lock_target(relation);
    const Target target = require_target(relation);
    const std::optional<TimestampTz> bookmark = arguments.instant("bookmark_at");
    const std::optional<std::string> watermark = arguments.text("watermark");

    TargetState state = read_state(target.id);
    if (!bookmark && !watermark) {
        state.progress.bookmark_at = DT_NOBEGIN;
        state.progress.watermark.reset();
    }
    if (bookmark && *bookmark > GetCurrentTimestamp()) {
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE, "bookmark_at is in the future")
            .with_hint("Give a past time: loads would skip every row stamped before the bookmark.");
    }
    if (bookmark) state.progress.bookmark_at = *bookmark;
    state.progress.inputs.reset();
    if (watermark)
        pg::with_scratch([&] { state.progress.watermark = canonical_watermark(target, *watermark); });
    const OptionChanges changes(target);
    write_state(target.id, state);
    changes.log();
    PG_RETURN_VOID();
}

}  // namespace loadguard
