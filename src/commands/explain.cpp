// loadguard.explain(): how a derived table follows each of its inputs.
#include "derive/view_plan.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "pg/result_set.hpp"
#include "source/matching.hpp"

namespace loadguard {
namespace {

std::string reason_for(const derive::Input& input) {
    if (input.strategy == derive::Strategy::Full) return input.reason;
    if (input.strategy == derive::Strategy::Checksum)
        return input.reason + ", so a change in its checksum means a full load";
    return "its changed rows lead to the affected keys";
}

void explain_input(const derive::ViewPlan& plan, const derive::Input& input, pg::ResultSet& result) {
    enum { kInput, kStrategy, kReason, kMissingIndex, kWidth };
    constexpr const char* kStrategies[] = {"keys", "checksum", "full"};
    const pg::Row row = pg::Row::allocate(kWidth);
    row.set(kInput, ObjectIdGetDatum(input.table));
    row.set_text(kStrategy, kStrategies[static_cast<int>(input.strategy)]);
    row.set_text(kReason, reason_for(input));
    // An input that is checksummed is scanned anyway.
    const Strings indexes = input.is_tracked() ? plan.missing_indexes(input) : Strings{};
    if (!indexes.empty()) row.set_text(kMissingIndex, join(indexes, " "));
    result.add(row);
}

}  // namespace

SQL_FUNCTION(loadguard_explain) {
    const Target target = require_target(pg::Arguments(fcinfo).required_relation("target"));
    require_privileges(target.relation, ACL_SELECT);
    if (!target.is_derived()) {
        throw Error(ERRCODE_WRONG_OBJECT_TYPE, format("{} is not a derived table", target.name))
            .with_hint("Only a table that loadguard.register_derived has registered has inputs to explain.");
    }
    const Oid view = lock_source(target, target.source, "source");
    require_privileges(view, ACL_SELECT);
    pg::ResultSet result(fcinfo);
    pg::with_scratch([&] {
        const derive::ViewPlan plan(target, view);
        for (const derive::Input& input : plan.inputs) explain_input(plan, input, result);
        if (plan.inputs.empty() && !plan.always_full.empty())
            explain_input(plan, {view, target.source, {}, derive::Strategy::Full, plan.always_full}, result);
    });
    PG_RETURN_VOID();
}

}  // namespace loadguard
