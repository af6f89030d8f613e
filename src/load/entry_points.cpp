#include "load/entry_points.hpp"

#include "catalog/load_ids.hpp"

extern "C" {
#include "executor/spi.h"
#include "utils/guc.h"
}

namespace loadguard {
namespace {

Request load_request(FunctionCallInfo call_info) {
    const pg::Arguments arguments(call_info);
    Request request = common_request(arguments);
    request.source = arguments.relation("source");
    request.delete_source = arguments.relation("delete_source");
    return request;
}

// At a higher level the snapshot would be older than the locks, and the load could only be refused more
// often.
void use_read_committed() {
    pg::call(set_config_option, "transaction_isolation", "read committed", PGC_USERSET, PGC_S_SESSION,
             GUC_ACTION_LOCAL, true, 0, false);
}

}  // namespace

Request common_request(const pg::Arguments& arguments) {
    Request request;
    request.target = arguments.required_relation("target");
    request.mode = arguments.text("mode");
    request.dry_run = arguments.flag("dry_run");
    request.force = arguments.flag("force");
    request.effective_at = arguments.instant("effective_at");
    return request;
}

Datum load_for_sql(FunctionCallInfo call_info, const Request& request) {
    const Outcome outcome = perform(request, new_entry(request, admit(request)));
    if (const std::optional<Error> problem = outcome.problem()) pg::warn(*problem);

    const LogEntry& entry = outcome.entry;
    const Counts& counts = entry.counts;
    const pg::Row row = pg::Row::allocate(12);
    int column = 0;
    row.set_int64(column++, entry.load_id);
    row.set(column++, ObjectIdGetDatum(entry.target));
    row.set_text(column++, status_name(entry.status));
    for (const int64 count : {counts.staged, counts.inserted, counts.updated, counts.deleted,
                              counts.unchanged, counts.rejected, counts.target_rows}) {
        row.set_int64(column++, count);
    }
    row.set(column++, interval_datum(*entry.ended_at - entry.started_at));
    if (entry.message) row.set_text(column, *entry.message);
    return pg::result_row(call_info, row);
}

Outcome load_and_commit(const Request& request, Action commit) {
    LogEntry entry = new_entry(request, admit(request));
    entry.load_id = next_load_id();
    claim_running(entry.load_id);
    write_log(entry);
    commit();

    use_read_committed();
    Outcome outcome;
    const std::optional<Error> error = pg::attempt_despite_cancel([&] { outcome = perform(request, entry); });
    if (error && request.file != nullptr && !request.file->logged.checksum.empty())
        entry.file = request.file->logged;
    if (error) log_failure(entry, *error);
    commit();
    release_running(entry.load_id);
    if (error) throw Error(*error);
    return outcome;
}

void run_for_sql(FunctionCallInfo call_info, const char* procedure, const char* function,
                 const Request& request) {
    const Node* context = call_info->context;
    if (context == nullptr || !IsA(context, CallContext) ||
        reinterpret_cast<const CallContext*>(context)->atomic) {
        throw Error(ERRCODE_ACTIVE_SQL_TRANSACTION,
                    format("loadguard.{}() cannot run inside a transaction block", procedure))
            .with_hint(format(
                "It commits. Send the CALL as a statement by itself, or use SELECT * FROM loadguard.{}(...).",
                function));
    }
    pg::call(SPI_connect_ext, SPI_OPT_NONATOMIC);
    MemoryContext load_context = pg::new_context();
    Request next = request;
    // Two loads cannot have one effective_at.
    for (bool goes_on = true; goes_on; MemoryContextReset(load_context)) {
        const Override<MemoryContext> current(CurrentMemoryContext, load_context);
        const Outcome outcome = load_and_commit(next, [] { pg::call(SPI_commit); });
        if (const std::optional<Error> problem = outcome.problem()) throw Error(*problem);
        goes_on = outcome.entry.leaves_files() && !request.effective_at;
        // Nobody has seen the change of the files that wait behind a held one.
        next.force = false;
    }
    pg::call(SPI_finish);
}

SQL_FUNCTION(loadguard_load) { return load_for_sql(fcinfo, load_request(fcinfo)); }

SQL_FUNCTION(loadguard_resync) {
    const pg::Arguments arguments(fcinfo);
    Request request;
    request.target = arguments.required_relation("target");
    request.source = arguments.relation("source");
    request.mode = "full";
    request.dry_run = arguments.flag("dry_run");
    request.force = arguments.flag("force");
    request.forgets_positions = true;
    return load_for_sql(fcinfo, request);
}

SQL_FUNCTION(loadguard_retry_rejects) {
    const pg::Arguments arguments(fcinfo);
    Request request;
    request.target = arguments.required_relation("target");
    request.purpose = Purpose::RetryRejects;
    request.dry_run = arguments.flag("dry_run");
    request.force = arguments.flag("force");
    return load_for_sql(fcinfo, request);
}

SQL_FUNCTION(loadguard_run) {
    run_for_sql(fcinfo, "run", "load", load_request(fcinfo));
    PG_RETURN_VOID();
}

}  // namespace loadguard
