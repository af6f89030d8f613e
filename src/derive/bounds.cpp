#include "derive/bounds.hpp"

#include "derive/chain.hpp"

extern "C" {
#include "access/stratnum.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"
}

namespace loadguard::derive {
namespace {

constexpr Oid kIntegerCasts[] = {F_INT4_INT2, F_INT8_INT2, F_INT8_INT4};
constexpr Oid kTimeCasts[] = {F_DATE_TIMESTAMP,        F_DATE_TIMESTAMPTZ, F_TIMESTAMP_DATE,
                              F_TIMESTAMP_TIMESTAMPTZ, F_TIMESTAMPTZ_DATE, F_TIMESTAMPTZ_TIMESTAMP};
constexpr Oid kTruncations[] = {F_DATE_TRUNC_TEXT_TIMESTAMP, F_DATE_TRUNC_TEXT_TIMESTAMPTZ,
                                F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT};
constexpr Oid kZoneChanges[] = {F_TIMEZONE_TEXT_TIMESTAMP, F_TIMEZONE_TEXT_TIMESTAMPTZ};

constexpr std::pair<const char*, int> kMostHoursIn[] = {
    {"second", 1},    {"minute", 1},      {"hour", 1},          {"day", 24},
    {"week", 7 * 24}, {"month", 31 * 24}, {"quarter", 92 * 24}, {"year", 366 * 24}};
// Some time zones have skipped or repeated a whole day.
constexpr int kLargestClockChange = 24;

// A function that keeps a time near its argument.
struct TimeStep {
    FuncExpr* call;
    Node* argument;
    // By how much it can move the time back.
    int hours;
};

Oid type_of(Node* value) { return pg::call(getBaseType, pg::call(exprType, value)); }

std::optional<TimeStep> time_step(Node* value) {
    if (!IsA(value, FuncExpr)) return std::nullopt;
    auto* call = as<FuncExpr>(value);
    const Nodes arguments = pg::items<Node>(call->args);
    if (contains(kTimeCasts, call->funcid))
        return TimeStep{call, without_relabelling(arguments[0]), call->funcresulttype == DATEOID ? 24 : 0};
    if (!contains(kTruncations, call->funcid) && !contains(kZoneChanges, call->funcid)) return std::nullopt;
    const auto is_given = [](Node* node) { return IsA(node, Const) && !as<Const>(node)->constisnull; };
    if (!is_given(arguments[0]) || (arguments.size() > 2 && !is_given(arguments[2]))) return std::nullopt;
    if (contains(kZoneChanges, call->funcid)) return TimeStep{call, without_relabelling(arguments[1]), 0};
    const std::string unit = pg::value_text(as<Const>(arguments[0])->constvalue, TEXTOID);
    for (const auto& [name, hours] : kMostHoursIn) {
        if (pg_strcasecmp(name, unit.c_str()) == 0)
            return TimeStep{call, without_relabelling(arguments[1]), hours};
    }
    return std::nullopt;
}

bool is_integer_cast(Node* value) {
    return IsA(value, FuncExpr) && contains(kIntegerCasts, as<FuncExpr>(value)->funcid);
}

// A date is taken as its midnight, so that hours can be added to it.
Node* as_time_like(Node* time, Node* model) {
    return cast_to(time, type_of(model) == TIMESTAMPTZOID ? TIMESTAMPTZOID : TIMESTAMPOID);
}

// The earliest argument for which the step gives that time, but for changes of the clock.
Node* undone(const TimeStep& step, Node* time) {
    if (!contains(kZoneChanges, step.call->funcid)) return as_time_like(time, step.argument);
    const Nodes arguments = {as<Node>(linitial(step.call->args)), time};
    return step.call->funcid == F_TIMEZONE_TEXT_TIMESTAMP
               ? call_of(F_TIMEZONE_TEXT_TIMESTAMPTZ, TIMESTAMPOID, arguments)
               : call_of(F_TIMEZONE_TEXT_TIMESTAMP, TIMESTAMPTZOID, arguments);
}

Node* plus_hours(Node* time, int hours) {
    auto* span = pg::allocate<Interval>();
    *span = {hours * USECS_PER_HOUR, 0, 0};
    Const* constant = pg::call(makeConst, INTERVALOID, -1, InvalidOid, static_cast<int>(sizeof(Interval)),
                               IntervalPGetDatum(span), false, false);
    const Oid type = type_of(time);
    return call_of(type == TIMESTAMPOID ? F_TIMESTAMP_PL_INTERVAL : F_TIMESTAMPTZ_PL_INTERVAL, type,
                   {time, as<Node>(constant)});
}

Oid family_of(Node* value) {
    return pg::call(lookup_type_cache, type_of(value), TYPECACHE_BTREE_OPFAMILY)->btree_opf;
}

Node* compared(Node* column, int16 strategy, Node* bound) {
    const Oid comparison =
        pg::call(get_opfamily_member, family_of(column), type_of(column), type_of(bound), strategy);
    return equals(column, bound, comparison, InvalidOid);
}

Nodes range_of(Node* column, Node* value, Node* other) {
    Node* start = as_time_like(other, value);
    int hours = 0, margin = type_of(other) == type_of(value) ? 0 : kLargestClockChange;
    while (const std::optional<TimeStep> step = time_step(value)) {
        start = undone(*step, start);
        hours += step->hours;
        if (type_of(value) == TIMESTAMPTZOID || type_of(step->argument) == TIMESTAMPTZOID)
            margin += kLargestClockChange;
        value = step->argument;
    }
    return {compared(column, BTGreaterEqualStrategyNumber, plus_hours(start, -margin)),
            compared(column, BTLessEqualStrategyNumber, plus_hours(start, hours + margin))};
}

}  // namespace

Node* column_behind(Node* value) {
    Node* const outermost = value = without_relabelling(value);
    if (is_integer_cast(value)) value = without_relabelling(as<Node>(linitial(as<FuncExpr>(value)->args)));
    while (const std::optional<TimeStep> step = time_step(value)) value = step->argument;
    return value != outermost && IsA(value, Var) ? value : nullptr;
}

Nodes bounds_from(Node* condition, int relation) {
    if (IsA(condition, NullTest) && as<NullTest>(condition)->nulltesttype == IS_NULL) {
        Node* column = column_behind(as<Node>(as<NullTest>(condition)->arg));
        return column != nullptr ? Nodes{is_null(column)} : Nodes{};
    }
    const std::optional<int> side =
        IsA(condition, OpExpr) ? side_looked_up(condition, relation) : std::nullopt;
    if (!side) return {};
    const Nodes sides = pg::items<Node>(as<OpExpr>(condition)->args);
    Node *value = without_relabelling(sides[*side]), *other = sides[1 - *side];
    Node* column = column_behind(value);
    if (column == nullptr || !pg::call(op_in_opfamily, as<OpExpr>(condition)->opno, family_of(column)))
        return {};
    return is_integer_cast(value) ? Nodes{compared(column, BTEqualStrategyNumber, other)}
                                  : range_of(column, value, other);
}

}  // namespace loadguard::derive
