// Running the extension's own SQL.
//
// This goes to the parser, planner and executor in turn rather than through SPI, because each needs other
// settings: names resolve in pg_catalog only, the planner is steered, and users' triggers and views
// then run under the caller's own settings.
#pragma once

#include "pg/rows.hpp"

extern "C" {
#include "nodes/params.h"
#include "nodes/plannodes.h"
}

namespace loadguard::pg {

class KeptPlan;

struct Param {
    Oid type;
    Datum value;
    bool is_null = false;

    Param(Oid type, Datum value, bool is_null) : type(type), value(value), is_null(is_null) {}
    Param(int64 number) : type(INT8OID), value(Int64GetDatum(number)) {}
    Param(bool flag) : type(BOOLOID), value(BoolGetDatum(flag)) {}
    Param(double number) : type(FLOAT8OID), value(Float8GetDatum(number)) {}
    Param(const std::string& text);
    Param(const char* text) : Param(std::string(text)) {}
    Param(const Strings& texts);
    template <typename T>
    Param(const std::optional<T>& maybe) : Param(maybe.value_or(T{})) {
        is_null = !maybe;
    }

    static Param relation(Oid id) { return {REGCLASSOID, ObjectIdGetDatum(id), id == InvalidOid}; }
    static Param instant(std::optional<TimestampTz> at) {
        return {TIMESTAMPTZOID, TimestampTzGetDatum(at.value_or(0)), !at};
    }
};

enum class Planning {
    Free,
    // Through indexes, however small the table.
    ByIndex,
    // Nested loops that reach tables by tuple id alone, and so keep the order of the RowStore that drives
    // them.
    ByTupleId,
    // A user's relation: planned under the user's settings, but failing if a policy would hide rows.
    Source,
};

class Query {
public:
    explicit Query(std::string sql, std::vector<Param> params = {})
        : sql_(std::move(sql)), params_(std::move(params)) {}

    // A SELECT whose views have been expanded. It can be run once.
    explicit Query(::Query* tree) : tree_(tree) {}
    // Locks the relations that it reads.
    ::Query* tree() const { return analyze(environment()); }

    Query& with(const char* name, const RowStore& rows);
    // Without this, the query sees all that was committed when it got its locks, at any isolation level.
    Query& under(Snapshot snapshot);
    Query& planned(Planning planning);
    // Allows a parallel plan. The rows of one are all read before the first is passed on, as a callback could
    // not start a subtransaction meanwhile.
    Query& with_workers();
    // For a SELECT from one table: a further condition and a last column, as expressions over that table.
    // Either may be nullptr.
    Query& extended(const Node* condition, const Node* column);

    // Each returns the number of rows processed. What a callback allocates is freed after each row.
    int64 run();
    int64 for_each(RowCallback visit);
    int64 for_each_slot(Callback<void(TupleTableSlot*)> visit);
    int64 into(RowStore& rows);

    // The first column of the last row; nothing for NULL or no row.
    std::optional<int64> int64_value();
    std::optional<std::string> text_value();
    bool has_rows();

private:
    QueryEnvironment* environment() const;
    ParamListInfo parameter_list() const;
    ::Query* analyze(QueryEnvironment* environment) const;
    std::vector<Oid> parameter_types() const;
    bool can_keep_plan() const;
    std::string identity() const;
    PlannedStmt* plan(QueryEnvironment* environment, ParamListInfo parameters, KeptPlan& kept) const;
    int64 run_planned(PlannedStmt* statement, QueryEnvironment* environment, ParamListInfo parameters,
                      Callback<void(TupleTableSlot*)> visit) const;

    std::string sql_;
    ::Query* tree_ = nullptr;
    std::vector<Param> params_;
    std::vector<std::pair<const char*, const RowStore*>> relations_;
    Snapshot snapshot_ = nullptr;
    Planning planning_ = Planning::Free;
    bool may_use_workers_ = false;
    const Node *condition_ = nullptr, *column_ = nullptr;
};

// Runs constant SQL on the extension's own tables, as their owner. Returns the number of rows processed.
int64 catalog(const char* sql, std::vector<Param> params);
int64 catalog(const char* sql, std::vector<Param> params, RowCallback visit);

// Runs utility statements as the current role, with a pinned search path.
void utility(const std::string& sql);

}  // namespace loadguard::pg
