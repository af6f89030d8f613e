#include "pg/query.hpp"

#include "pg/bulk_insert.hpp"
#include "pg/fast_paths.hpp"
#include "pg/kept_plans.hpp"
#include "pg/names.hpp"
#include "pg/trees.hpp"

extern "C" {
#include "access/detoast.h"
#include "access/xact.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "parser/analyze.h"
#include "port/pg_bitutils.h"
#include "rewrite/rewriteHandler.h"
#include "tcop/tcopprot.h"
#include "utils/queryenvironment.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
}

namespace loadguard::pg {
namespace {

struct Receiver {
    DestReceiver base;
    Callback<void(TupleTableSlot*)> visit;
    MemoryContext row_context;
};

bool receive(TupleTableSlot* slot, DestReceiver* self) {
    const auto* receiver = reinterpret_cast<Receiver*>(self);
    MemoryContext executor_context = MemoryContextSwitchTo(receiver->row_context);
    entry([&] { receiver->visit(slot); });
    MemoryContextSwitchTo(executor_context);
    if (!receiver->row_context->isReset) MemoryContextReset(receiver->row_context);
    return true;
}

DestReceiver receiver_methods() {
    const auto start = [](DestReceiver*, int, TupleDesc) {};
    const auto stop = [](DestReceiver*) {};
    return {receive, start, stop, stop, DestNone};
}

void run_plan(QueryDesc* execution) {
#if PG_VERSION_NUM >= 180000
    ExecutorRun(execution, ForwardScanDirection, 0);
#else
    ExecutorRun(execution, ForwardScanDirection, 0, true);
#endif
}

// The extension's own plans keep to its memory limit. A user's source, and triggers, get the user's.
int64 execute(QueryDesc* execution, Planning planning) {
    const int users_memory = work_mem;
    const int own_memory =
        planning == Planning::Source ? users_memory : static_cast<int>(memory_for(MemoryUse::Store) / 1024);
    const bool writes = execution->operation != CMD_SELECT || execution->plannedstmt->hasModifyingCTE;
    const auto with_memory = [](int kilobytes, Action action) {
        const Override<int> memory(work_mem, kilobytes);
        call(action);
    };
    with_memory(own_memory, [&] { ExecutorStart(execution, 0); });
    const auto run = [&] { with_memory(writes ? users_memory : own_memory, [&] { run_plan(execution); }); };
    if (can_insert_in_bulk(execution)) {
        inserting_in_bulk(execution, run);
    } else {
        run();
    }
    const auto processed = static_cast<int64>(execution->estate->es_processed);
    call(ExecutorFinish, execution);
    call(ExecutorEnd, execution);
    call(FreeQueryDesc, execution);
    return processed;
}

// With copies, as the planner writes on what it is given.
void extend_select(::Query* query, const Node* condition, const Node* column) {
    if (condition != nullptr)
        query->jointree->quals =
            make_and_qual(query->jointree->quals, static_cast<Node*>(copyObjectImpl(condition)));
    if (column == nullptr) return;
    const auto number = static_cast<AttrNumber>(list_length(query->targetList) + 1);
    query->targetList = lappend(query->targetList, makeTargetEntry(static_cast<Expr*>(copyObjectImpl(column)),
                                                                   number, nullptr, false));
}

// A Moment cannot check the statements that a function runs there.
bool may_read_tables_in_worker(::Query* query) {
    const auto may_read = [](Oid function, void*) {
        if (function < FirstNormalObjectId || func_volatile(function) == PROVOLATILE_IMMUTABLE ||
            func_parallel(function) != PROPARALLEL_SAFE)
            return false;
        const Oid language = GetSysCacheOid1(PROCOID, Anum_pg_proc_prolang, ObjectIdGetDatum(function));
        return language != ClanguageId && language != INTERNALlanguageId;
    };
    bool found = false;
    walk_expression(reinterpret_cast<Node*>(query), [&](const Node* node) {
        found = found ||
                call([&] { return check_functions_in_node(const_cast<Node*>(node), may_read, nullptr); });
    });
    return found;
}

void steer_parser(Action action) {
    with_settings({{"search_path", "pg_catalog, pg_temp"},
                   {"row_security", "off"},
                   {"standard_conforming_strings", "on"},
                   {"transform_null_equals", "off"}},
                  action);
}

void steer_planner(Planning planning, Action action) {
    if (planning == Planning::Source) return with_settings({{"jit", "off"}}, action);
    const std::string memory = std::to_string(memory_for(MemoryUse::Store) / 1024);
    if (planning == Planning::Free)
        return with_settings({{"jit", "off"}, {"work_mem", memory.c_str()}}, action);
    if (planning == Planning::ByIndex) {
        return with_settings({{"jit", "off"},
                              {"enable_indexscan", "on"},
                              {"enable_seqscan", "off"},
                              {"enable_memoize", "off"}},
                             action);
    }
    with_settings({{"jit", "off"},
                   {"enable_tidscan", "on"},
                   {"enable_nestloop", "on"},
                   {"enable_seqscan", "off"},
                   {"enable_indexscan", "off"},
                   {"enable_bitmapscan", "off"},
                   {"enable_hashjoin", "off"},
                   {"enable_mergejoin", "off"},
                   {"enable_memoize", "off"},
                   {"enable_material", "off"}},
                  action);
}

}  // namespace

Param::Param(const std::string& text) : type(TEXTOID), value(text_datum(text)) {}

Param::Param(const Strings& texts) : type(TEXTARRAYOID), value(text_array_datum(texts)) {}

Query& Query::with(const char* name, const RowStore& rows) {
    relations_.emplace_back(name, &rows);
    return *this;
}

Query& Query::under(Snapshot snapshot) {
    snapshot_ = snapshot;
    return *this;
}

Query& Query::planned(Planning planning) {
    planning_ = planning;
    return *this;
}

Query& Query::with_workers() {
    may_use_workers_ = takes_fast_path(true) && max_parallel_workers_per_gather > 0;
    return *this;
}

Query& Query::extended(const Node* condition, const Node* column) {
    condition_ = condition;
    column_ = column;
    return *this;
}

QueryEnvironment* Query::environment() const {
    QueryEnvironment* environment = call(create_queryEnv);
    for (const auto& [name, rows] : relations_) {
        auto* relation = allocate<EphemeralNamedRelationData>();
        relation->md.name = const_cast<char*>(name);
        relation->md.tupdesc = rows->description();
        relation->md.enrtype = ENR_NAMED_TUPLESTORE;
        // Said to hold one row, a store is always the outer side of a nested loop.
        relation->md.enrtuples = planning_ == Planning::ByTupleId ? 1 : static_cast<double>(rows->size());
        relation->reldata = rows->tuples();
        call(register_ENR, environment, relation);
    }
    return environment;
}

ParamListInfo Query::parameter_list() const {
    // Citus crashes on an empty list.
    if (params_.empty()) return nullptr;
    ParamListInfo list = call(makeParamList, count_of(params_));
    for (size_t i = 0; i < params_.size(); i++) {
        list->params[i] = {params_[i].value, params_[i].is_null, PARAM_FLAG_CONST, params_[i].type};
    }
    return list;
}

std::vector<Oid> Query::parameter_types() const {
    std::vector<Oid> types;
    types.reserve(params_.size());
    for (const Param& param : params_) types.push_back(param.type);
    return types;
}

bool Query::can_keep_plan() const {
    if (tree_ != nullptr) return false;
    // How best to search for an array's elements depends on how many there are.
    const auto is_long_list = [](const Param& param) {
        constexpr Size kShortListBytes = 256;
        return !param.is_null && call(get_element_type, param.type) != InvalidOid &&
               call(toast_raw_datum_size, param.value) > kShortListBytes;
    };
    // And how best to read a source depends on how far its watermark lags.
    if (planning_ == Planning::Source && !params_.empty()) return false;
    const bool only_stores_values = sql_.rfind("INSERT", 0) == 0 && sql_.find("SELECT") == std::string::npos;
    return condition_ == nullptr && column_ == nullptr &&
           (only_stores_values || !any_of(params_, is_long_list));
}

std::string Query::identity() const {
    std::string identity = sql_ + '\0';
    const auto add = [&](uint32 number) {
        identity.append(reinterpret_cast<const char*>(&number), sizeof(number));
    };
    add(static_cast<int>(planning_));
    add(may_use_workers_ ? 1 : 0);
    add(GetUserId());
    add(InNoForceRLSOperation() ? 1 : 0);
    add(count_of(params_));
    for (const Param& param : params_) add(param.type);
    for (const auto& [name, rows] : relations_) {
        identity.append(name).push_back('\0');
        add(planning_ == Planning::ByTupleId ? 0 : pg_leftmost_one_pos64(rows->size() + 1));
        add(rows->description()->natts);
        for (int i = 0; i < rows->description()->natts; i++) {
            const FormData_pg_attribute* field = TupleDescAttr(rows->description(), i);
            identity.append(NameStr(field->attname)).push_back('\0');
            add(field->atttypid);
            add(field->atttypmod);
            add(field->attcollation);
        }
    }
    return identity;
}

::Query* Query::analyze(QueryEnvironment* environment) const {
    std::vector<Oid> types = parameter_types();
    List* queries = NIL;
    const auto parse = [&] {
        RawStmt* statement = linitial_node(RawStmt, pg_parse_query(sql_.c_str()));
        ::Query* query =
            parse_analyze_fixedparams(statement, sql_.c_str(), types.data(), count_of(types), environment);
        extend_select(query, condition_, column_);
        queries = QueryRewrite(query);
    };
    steer_parser([&] { call(parse); });
    if (list_length(queries) != 1 || linitial_node(::Query, queries)->querySource != QSRC_ORIGINAL) {
        throw Error(ERRCODE_FEATURE_NOT_SUPPORTED, "cannot write to a table that has rules")
            .with_hint("Replace the rule with a trigger.");
    }
    return linitial_node(::Query, queries);
}

PlannedStmt* Query::plan(QueryEnvironment* environment, ParamListInfo parameters, KeptPlan& kept) const {
    if (PlannedStmt* plan = kept.find()) return plan;
    ::Query* query = tree_ != nullptr ? tree_ : analyze(environment);
    const bool is_offered = kept.is_wanted();
    auto* unplanned = is_offered ? static_cast<::Query*>(call(copyObjectImpl, query)) : nullptr;
    const int options = may_use_workers_ && !may_read_tables_in_worker(query) ? CURSOR_OPT_PARALLEL_OK : 0;
    PlannedStmt* plan = nullptr;
    steer_planner(planning_, [&] {
        plan = call(pg_plan_query, query, sql_.c_str(), options, parameters);
        if (is_offered)
            steer_parser([&] { kept.offer(sql_, unplanned, parameter_types(), environment, plan); });
    });
    return plan;
}

int64 Query::run_planned(PlannedStmt* statement, QueryEnvironment* environment, ParamListInfo parameters,
                         Callback<void(TupleTableSlot*)> visit) const {
    MemoryContext row_context = new_context();
    const auto run_for = [&](Callback<void(TupleTableSlot*)> taker) {
        Receiver receiver{receiver_methods(), taker, row_context};
        return execute(call(CreateQueryDesc, statement, sql_.c_str(), GetActiveSnapshot(), InvalidSnapshot,
                            &receiver.base, parameters, environment, 0),
                       planning_);
    };
    if (!statement->parallelModeNeeded) return run_for(visit);
    RowStore rows(call(ExecCleanTypeFromTL, statement->planTree->targetlist));
    const int64 processed = run_for([&](TupleTableSlot* slot) { rows.add(slot); });
    for (int64 position = 0; position < processed; position++) {
        in_context(row_context, [&] { visit(rows.slot_at(position)); });
        MemoryContextReset(row_context);
    }
    rows.clear();
    return processed;
}

int64 Query::for_each_slot(Callback<void(TupleTableSlot*)> visit) {
    int64 processed = 0;
    MemoryContext context = new_context();
    in_context(context, [&] {
        call([&] {
            CommandCounterIncrement();
            PushCopiedSnapshot(snapshot_ != nullptr ? snapshot_ : GetLatestSnapshot());
        });
        QueryEnvironment* relations = environment();
        ParamListInfo parameters = parameter_list();
        KeptPlan kept(can_keep_plan() ? identity() : "");
        PlannedStmt* statement = plan(relations, parameters, kept);
        if (snapshot_ == nullptr) {
            // Planning may have waited for a lock, and a table rewritten meanwhile would look empty.
            call(PopActiveSnapshot);
            call([] { PushCopiedSnapshot(GetLatestSnapshot()); });
        }
        processed = run_planned(statement, relations, parameters, visit);
        call(PopActiveSnapshot);
        call(CommandCounterIncrement);
    });
    call(MemoryContextDelete, context);
    return processed;
}

int64 Query::run() {
    return for_each_slot([](TupleTableSlot*) {});
}

int64 Query::for_each(RowCallback visit) {
    return for_each_slot([&](TupleTableSlot* slot) { visit(Row::of(slot)); });
}

int64 Query::into(RowStore& rows) {
    return for_each_slot([&](TupleTableSlot* slot) { rows.add(slot); });
}

std::optional<int64> Query::int64_value() {
    std::optional<int64> value;
    for_each([&](Row row) { value = row.optional_int64(0); });
    return value;
}

std::optional<std::string> Query::text_value() {
    std::optional<std::string> value;
    for_each([&](Row row) { value = row.optional_text(0); });
    return value;
}

bool Query::has_rows() { return run() > 0; }

int64 catalog(const char* sql, std::vector<Param> params, RowCallback visit) {
    int64 processed = 0;
    as_extension_owner([&] { processed = Query(sql, std::move(params)).for_each(visit); });
    return processed;
}

int64 catalog(const char* sql, std::vector<Param> params) {
    return catalog(sql, std::move(params), [](Row) {});
}

void utility(const std::string& sql) {
    // One at a time, as Citus sends a statement's whole text to its workers.
    for (const RawStmt* statement : items<RawStmt>(call(pg_parse_query, sql.c_str()))) {
        const std::string text = sql.substr(
            statement->stmt_location, statement->stmt_len > 0 ? statement->stmt_len : std::string::npos);
        with_pinned_search_path([&] {
            call([&] {
                SPI_connect();
                const int result = SPI_execute(text.c_str(), false, 0);
                if (result < 0)
                    elog(ERROR, "could not run \"%s\": %s", text.c_str(), SPI_result_code_string(result));
                SPI_finish();
            });
        });
    }
}

}  // namespace loadguard::pg
