// COPY target FROM STDIN (FORMAT loadguard), which is run_file for a file that the client has.
#include "commands/load_file.hpp"
#include "files/client_bytes.hpp"
#include "load/entry_points.hpp"
#include "pg/names.hpp"
#include "pg/startup.hpp"
#include "upgrade/old_catalog.hpp"

extern "C" {
#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/fmgrprotos.h"
#include "utils/portal.h"
}

namespace loadguard {
namespace {

constexpr const char* kCopyName = "COPY (FORMAT loadguard)";

ProcessUtility_hook_type next_utility_hook = nullptr;

// It raises no error, as every utility statement comes by.
const CopyStmt* as_loadguard_copy(const Node* statement) {
    if (!IsA(statement, CopyStmt)) return nullptr;
    const auto* copy = reinterpret_cast<const CopyStmt*>(statement);
    for (int i = 0; i < list_length(copy->options); i++) {
        const auto* option = static_cast<const DefElem*>(list_nth(copy->options, i));
        if (strcmp(option->defname, "format") == 0 && option->arg != nullptr && IsA(option->arg, String) &&
            strcmp(strVal(option->arg), "loadguard") == 0)
            return copy;
    }
    return nullptr;
}

void require_plain_copy(const CopyStmt& copy) {
    const char* refused = !copy.is_from                 ? "TO"
                          : copy.attlist != NIL         ? "a column list"
                          : copy.whereClause != nullptr ? "WHERE"
                          : copy.is_program             ? "PROGRAM"
                                                        : nullptr;
    if (refused == nullptr) return;
    throw Error(ERRCODE_FEATURE_NOT_SUPPORTED, format("{} does not take {}", kCopyName, refused))
        .with_hint(copy.is_from ? "It loads a whole file, and matches its columns by the header, or by the "
                                  "option file_columns."
                                : "It only loads. To write a file, use FORMAT csv.");
}

// It must be no way round a REVOKE on the procedure that it stands for.
void require_use_of_run_file() {
    if (pg::call(get_extension_oid, "pg_loadguard", true) == InvalidOid) {
        throw Error(ERRCODE_UNDEFINED_OBJECT, format("{} needs the extension pg_loadguard", kCopyName))
            .with_hint("Run CREATE EXTENSION pg_loadguard in this database, and register the table.");
    }
    require_current_catalog();
    if (pg::Query("SELECT WHERE has_function_privilege('loadguard.run_file'::regproc, 'EXECUTE')").has_rows())
        return;
    throw Error(ERRCODE_INSUFFICIENT_PRIVILEGE, "permission denied for procedure run_file");
}

class CopyCommand {
public:
    explicit CopyCommand(const CopyStmt& copy);

    // Returns the number of rows read.
    int64 run();

private:
    void read_option(DefElem* option);

    const CopyStmt& copy_;
    Request request_;
    std::optional<std::string> name_;
    std::optional<int64> expected_rows_;
};

CopyCommand::CopyCommand(const CopyStmt& copy) : copy_(copy) {
    require_plain_copy(copy);
    require_use_of_run_file();
    request_.target = pg::call([&] { return RangeVarGetRelid(copy.relation, NoLock, false); });
    if (copy.filename != nullptr) name_ = copy.filename;
    Strings given;
    for (int i = 0; i < list_length(copy.options); i++) {
        auto* option = static_cast<DefElem*>(list_nth(copy.options, i));
        if (contains(given, option->defname))
            throw Error(ERRCODE_SYNTAX_ERROR, format("option \"{}\" is given twice", option->defname));
        given.emplace_back(option->defname);
        read_option(option);
    }
}

void CopyCommand::read_option(DefElem* option) {
    const std::string name = option->defname;
    const auto text = [&] { return pg::call(defGetString, option); };
    if (name == "name" || name == "mode") {
        (name == "name" ? name_ : request_.mode) = text();
    } else if (name == "dry_run" || name == "force") {
        (name == "dry_run" ? request_.dry_run : request_.force) = pg::call(defGetBoolean, option);
    } else if (name == "expected_rows") {
        const Datum number = CStringGetDatum(text());
        expected_rows_ = DatumGetInt64(pg::call([&] { return DirectFunctionCall1(int8in, number); }));
    } else if (name == "effective_at") {
        const Datum time = CStringGetDatum(text());
        request_.effective_at = DatumGetTimestampTz(pg::call([&] {
            return DirectFunctionCall3(timestamptz_in, time, ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
        }));
    } else if (name != "format") {
        throw Error(ERRCODE_SYNTAX_ERROR, format("{} has no option \"{}\"", kCopyName, name))
            .with_hint(
                "It takes name, mode, dry_run, force, effective_at and expected_rows. The header is found "
                "by itself, and delimiter and file_encoding are options of loadguard.register.");
    }
}

void commit_and_begin() {
    const Override<MemoryContext> context(CurrentMemoryContext, CurrentMemoryContext);
    pg::call([] {
        ForgetPortalSnapshots();
        CommitTransactionCommand();
        StartTransactionCommand();
    });
}

// The file is received first, so that a slow client holds no lock.
int64 CopyCommand::run() {
    InputFile file = input_file(nullptr, name_, expected_rows_);
    request_.file = &file;
    admit(request_);
    file.bytes = copy_.filename != nullptr ? open_server_file(copy_.filename) : receive_from_client();

    const Outcome outcome = load_and_commit(request_, [] { commit_and_begin(); });
    if (const std::optional<Error> problem = outcome.problem()) throw Error(*problem);
    const LogEntry& entry = outcome.entry;
    const Counts& counts = entry.counts;
    pg::notice(format("load {} of {} {}: {} inserted, {} updated, {} deleted, {} unchanged, {} rejected{}",
                      entry.load_id, entry.table_name,
                      entry.status == Status::DryRun ? "was a dry run" : status_name(entry.status),
                      counts.inserted, counts.updated, counts.deleted, counts.unchanged, counts.rejected,
                      entry.message ? "; " + *entry.message : ""));
    return counts.staged;
}

void process_utility(PlannedStmt* statement, const char* query, bool is_read_only_tree,
                     ProcessUtilityContext context, ParamListInfo parameters, QueryEnvironment* environment,
                     DestReceiver* receiver, QueryCompletion* completion) {
    const CopyStmt* copy = as_loadguard_copy(statement->utilityStmt);
    if (copy == nullptr) {
        return (next_utility_hook != nullptr ? next_utility_hook : standard_ProcessUtility)(
            statement, query, is_read_only_tree, context, parameters, environment, receiver, completion);
    }
    if (IsTransactionBlock()) {
        ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
                errmsg("%s cannot run inside a transaction block", kCopyName),
                errhint("It commits. Send it as a statement by itself, or use SELECT * FROM "
                        "loadguard.load_file(...)."));
    }
    PreventInTransactionBlock(context == PROCESS_UTILITY_TOPLEVEL, kCopyName);
    PreventCommandIfReadOnly(kCopyName);
    const int64 rows = pg::entry([&] { return CopyCommand(*copy).run(); });
    if (completion != nullptr) SetQueryCompletion(completion, CMDTAG_COPY, rows);
}

const AtLibraryLoad kHookCopy([] {
    next_utility_hook = std::exchange(ProcessUtility_hook, process_utility);
});

}  // namespace

// To call it is to load the library.
SQL_FUNCTION(loadguard_enable_copy) { PG_RETURN_VOID(); }

}  // namespace loadguard
