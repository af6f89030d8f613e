#include "scheduler/batch.hpp"

#include "commands/dependencies.hpp"
#include "commands/relation_array.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "pg/view_dependencies.hpp"
#include "scheduler/dispatcher.hpp"
#include "scheduler/process.hpp"
#include "scheduler/queue.hpp"
#include "upgrade/old_catalog.hpp"

namespace loadguard {
namespace {

// In the order in which they were registered.
struct Registered {
    Registered() {
        pg::catalog("SELECT target, registered_by = $1 FROM loadguard.registry ORDER BY target_id",
                    {pg::role_name(GetUserId())},
                    [&](pg::Row row) { (row.as_bool(1) ? by_caller : by_others).push_back(row.as_oid(0)); });
    }

    std::vector<Oid> by_caller, by_others;
};

std::vector<Oid> those_of(const std::vector<Oid>& tables, Callback<bool(Oid)> is_wanted) {
    std::vector<Oid> wanted;
    std::copy_if(tables.begin(), tables.end(), std::back_inserter(wanted), is_wanted);
    return wanted;
}

void announce_left_out(const std::vector<Oid>& tables) {
    if (tables.empty()) return;
    pg::notice(
        format("left out what other roles registered: {}", join(strings_of(tables, pg::qualified_name))),
        "Have those roles queue them. Naming one in loadguard.enqueue(...) trusts its owner.");
}

// A user's view may still call the enqueue of 0.1.0, which has none of the later arguments.
bool has_argument(const pg::Arguments& arguments, const char* name) {
    return contains(arguments.names(), name) && arguments.get(name);
}

bool is_asked(const pg::Arguments& arguments, const char* name) {
    return has_argument(arguments, name) && arguments.flag(name);
}

// A function that is not immutable may read any.
bool may_read_unregistered_table(Oid source) {
    const std::string sql =
        std::string(pg::kWithReadsSql) +
        " SELECT FROM reads JOIN pg_class c ON class = 'pg_class'::regclass AND c.oid = object"
        " WHERE c.relkind IN ('r', 'p', 'f') AND NOT EXISTS (SELECT FROM loadguard.registry"
        "  WHERE coalesce(pg_partition_root(c.oid), c.oid::regclass) IN (target, history_table))"
        " UNION ALL SELECT FROM reads JOIN pg_proc p ON class = 'pg_proc'::regclass AND p.oid = object"
        " WHERE p.provolatile <> 'i' AND p.pronamespace <> 'loadguard'::regnamespace";
    return pg::catalog(sql.c_str(), {pg::Param::relation(source)}) > 0;
}

// A full load would take a delta for the whole table, and delete the rest.
bool may_read_delta(Oid table) {
    const std::optional<Target> target = find_target(table);
    if (!target || target->mode != "incremental") return false;
    return target->consume_source || !target->source_path.empty() || target->source.empty() ||
           may_read_unregistered_table(pg::find_relation(target->source));
}

// A table that only references another has an extract of its own, which may well be partial.
void steer_downstream(const std::vector<Oid>& tables, const std::set<Oid>& upstream, BatchOptions& options) {
    Strings passed_over;
    for (const Oid reader : Dependencies::read(Dependencies::Kinds::ButForeignKeys).downstream_of(tables)) {
        if (upstream.count(reader) + options.named.count(reader) > 0) continue;
        if (options.mode != "full" || !may_read_delta(reader)) {
            options.steered.insert(reader);
        } else if (can_read(reader)) {
            passed_over.push_back(pg::qualified_name(reader));
        }
    }
    if (passed_over.empty()) return;
    pg::notice(format("left incremental, as the source may hold only a delta: {}", join(passed_over)),
               "To load one in full all the same, name it in loadguard.enqueue(...).");
}

// Anyone can register a table downstream of another, so only those that enqueue_all would take are added.
void add_related(std::vector<Oid>& tables, const pg::Arguments& arguments, BatchOptions& options) {
    const bool adds_upstream = is_asked(arguments, "upstream"),
               adds_downstream = is_asked(arguments, "downstream");
    if (!adds_upstream && !adds_downstream) return;
    const Dependencies dependencies = Dependencies::read();
    const std::set<Oid> upstream = adds_upstream ? dependencies.upstream_of(tables) : std::set<Oid>{};
    const std::set<Oid> downstream = adds_downstream ? dependencies.downstream_of(tables) : std::set<Oid>{};
    if (adds_downstream && (options.mode || options.force)) steer_downstream(tables, upstream, options);
    const auto is_related = [&](Oid table) {
        return options.named.count(table) == 0 && upstream.count(table) + downstream.count(table) > 0;
    };
    const Registered registered;
    append(tables, those_of(registered.by_caller, is_related));
    announce_left_out(those_of(registered.by_others, is_related));
}

BatchOptions options_in(const pg::Arguments& arguments) {
    require_primary("queue a load");
    require_current_catalog();
    return {pg::role_name(GetUserId()), arguments.flag("stop_on_failure")};
}

Datum enqueue(const std::vector<Oid>& tables, const BatchOptions& options) {
    require_login(options.role);
    const int64 batch_id = add_batch(tables, options);
    if (!summon_dispatcher()) throw no_free_slot();
    return Int64GetDatum(batch_id);
}

Datum enqueue_named(std::vector<Oid> tables, const pg::Arguments& arguments) {
    if (tables.empty())
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE, "targets is empty")
            .with_hint("Name at least one table.");
    BatchOptions options = options_in(arguments);
    options.named = options.steered = {tables.begin(), tables.end()};
    if (has_argument(arguments, "mode")) options.mode = arguments.text("mode");
    options.force = is_asked(arguments, "force");
    for (const Oid table : tables) {
        Request request;
        request.target = table;
        request.mode = options.mode;
        admit(request);
    }
    // It is the named tables' own mode, and those downstream need not be derived.
    if (options.mode == "derived") options.mode.reset();
    add_related(tables, arguments, options);
    return enqueue(tables, options);
}

}  // namespace

bool is_own_batch(int64 batch_id) {
    std::optional<std::string> owner;
    pg::catalog("SELECT queued_by::text FROM loadguard.jobs WHERE batch_id = $1 LIMIT 1", {batch_id},
                [&](pg::Row row) { owner = row.as_text(0); });
    if (!owner) {
        throw Error(ERRCODE_UNDEFINED_OBJECT, format("batch {} does not exist", batch_id))
            .with_hint(
                "Its transaction may not have committed, or it has been purged. See loadguard.load_queue.");
    }
    return pg::call([&] { return has_privs_of_role(GetUserId(), get_role_oid(owner->c_str(), true)); });
}

SQL_FUNCTION(loadguard_enqueue) {
    const pg::Arguments arguments(fcinfo);
    return enqueue_named({arguments.required_relation("target")}, arguments);
}

SQL_FUNCTION(loadguard_enqueue_many) {
    const pg::Arguments arguments(fcinfo);
    return enqueue_named(relations_in(arguments.required("targets")), arguments);
}

// Privileges are left for the workers to check, so that one lost grant stops no other table.
SQL_FUNCTION(loadguard_enqueue_all) {
    const BatchOptions options = options_in(pg::Arguments(fcinfo));
    const Registered registered;
    if (registered.by_caller.empty()) {
        throw Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                    format("role \"{}\" has registered no tables", options.role))
            .with_hint(
                "Call enqueue_all as the role in loadguard.targets.registered_by, or name the tables in "
                "loadguard.enqueue(...).");
    }
    announce_left_out(those_of(registered.by_others, [](Oid table) { return can_read(table); }));
    return enqueue(registered.by_caller, options);
}

SQL_FUNCTION(loadguard_cancel) {
    const int64 batch_id = DatumGetInt64(pg::Arguments(fcinfo).required("batch_id"));
    require_primary("cancel a batch");
    if (!is_own_batch(batch_id)) {
        throw Error(ERRCODE_INSUFFICIENT_PRIVILEGE, format("permission denied to cancel batch {}", batch_id))
            .with_hint("Run this as the role that queued it.");
    }
    const int64 stopped = cancel_batch(batch_id);
    // To interrupt the running ones. Failing that, their workers still roll them back when they end.
    if (!is_catalog_old() && !running_jobs().empty()) summon_dispatcher();
    return Int64GetDatum(stopped);
}

}  // namespace loadguard
