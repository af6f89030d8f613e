#include "source/bookmark.hpp"

#include "catalog/state.hpp"
#include "catalog/target.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "source/watermark.hpp"

namespace loadguard {
namespace {

struct Answer {
    Oid target;
    TimestampTz bookmark;
    bool asked;
};

Answer* current_answer = nullptr;

}  // namespace

bool with_bookmark(Oid target, TimestampTz bookmark, Action action) {
    Answer answer{target, bookmark, false};
    const Override<Answer*> current(current_answer, &answer);
    action();
    return answer.asked;
}

SQL_FUNCTION(loadguard_bookmark) {
    const Oid relation = PG_GETARG_OID(0);
    if (current_answer != nullptr && current_answer->target == relation) {
        current_answer->asked = true;
        return TimestampTzGetDatum(current_answer->bookmark);
    }
    const Target target = require_target(pg::Arguments(fcinfo).required_relation("target"));
    require_privileges(relation, ACL_SELECT);
    return TimestampTzGetDatum(read_state(target.id).bookmark_at);
}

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
        state.bookmark_at = DT_NOBEGIN;
        state.watermark.reset();
    }
    if (bookmark && *bookmark > GetCurrentTimestamp()) {
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE, "bookmark_at is in the future")
            .with_hint("Give a past time: loads would skip every row stamped before the bookmark.");
    }
    if (bookmark) state.bookmark_at = *bookmark;
    if (watermark) pg::with_scratch([&] { state.watermark = canonical_watermark(target, *watermark); });
    write_state(target.id, state);
    PG_RETURN_VOID();
}

}  // namespace loadguard
