#include "pg/error.hpp"

#include <new>

namespace loadguard {
namespace {

std::string text_or_empty(const char* text) { return text == nullptr ? "" : text; }

char* text_or_null(const std::string& text) {
    return text.empty() ? nullptr : const_cast<char*>(text.c_str());
}

ErrorData as_error_data(const Error& error, const ErrorData& origin, int level) {
    ErrorData data{};
    data.elevel = level;
    data.output_to_server = origin.output_to_server;
    data.output_to_client = origin.output_to_client;
    data.lineno = origin.lineno;
    data.filename = "pg_loadguard";
    data.sqlerrcode = error.sqlstate;
    data.message = text_or_null(error.message);
    data.detail = text_or_null(error.detail);
    data.hint = text_or_null(error.hint);
    data.context = text_or_null(error.context);
    data.schema_name = text_or_null(error.schema);
    data.table_name = text_or_null(error.table);
    data.column_name = text_or_null(error.column);
    data.constraint_name = text_or_null(error.constraint);
    data.datatype_name = text_or_null(error.datatype);
    return data;
}

void report(const Error& problem, int level) {
    ErrorData data = as_error_data(problem, {}, level);
    pg::call(ThrowErrorData, &data);
}

// Takes the error that has just jumped here off the server's stack. Copying it can itself run out of memory.
[[noreturn]] void throw_current_error(MemoryContext context) {
    MemoryContextSwitchTo(context);
    ErrorData* data = pg::call(CopyErrorData);
    FlushErrorState();
    const Error error(*data);
    FreeErrorData(data);
    throw Error(error);
}

}  // namespace

Error::Error(const ErrorData& data)
    : sqlstate(data.sqlerrcode),
      message(text_or_empty(data.message)),
      detail(text_or_empty(data.detail)),
      hint(text_or_empty(data.hint)),
      context(text_or_empty(data.context)),
      schema(text_or_empty(data.schema_name)),
      table(text_or_empty(data.table_name)),
      column(text_or_empty(data.column_name)),
      constraint(text_or_empty(data.constraint_name)),
      datatype(text_or_empty(data.datatype_name)),
      origin_(data) {}

Error Error::with_detail(std::string text) && {
    detail = std::move(text);
    return std::move(*this);
}

Error Error::with_hint(std::string text) && {
    hint = std::move(text);
    return std::move(*this);
}

bool Error::is_cancel() const {
#ifdef ERRCODE_TRANSACTION_TIMEOUT
    if (sqlstate == ERRCODE_TRANSACTION_TIMEOUT) return true;
#endif
    return sqlstate == ERRCODE_QUERY_CANCELED;
}

bool Error::is_bad_data() const {
    constexpr int kClasses[] = {ERRCODE_DATA_EXCEPTION, ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION,
                                ERRCODE_PLPGSQL_ERROR};
    return contains(kClasses, ERRCODE_TO_CATEGORY(sqlstate)) || sqlstate == ERRCODE_PROGRAM_LIMIT_EXCEEDED ||
           sqlstate == ERRCODE_STATEMENT_TOO_COMPLEX;
}

bool Error::could_be_bad_input() const {
    constexpr int kTroubleClasses[] = {ERRCODE_CONNECTION_EXCEPTION,
                                       ERRCODE_INVALID_TRANSACTION_STATE,
                                       ERRCODE_TRANSACTION_ROLLBACK,
                                       ERRCODE_INSUFFICIENT_RESOURCES,
                                       ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                                       ERRCODE_OPERATOR_INTERVENTION,
                                       ERRCODE_SYSTEM_ERROR};
    constexpr int kTroubles[] = {ERRCODE_INSUFFICIENT_PRIVILEGE, ERRCODE_DATA_CORRUPTED,
                                 ERRCODE_INDEX_CORRUPTED};
    return !contains(kTroubleClasses, ERRCODE_TO_CATEGORY(sqlstate)) && !contains(kTroubles, sqlstate);
}

std::string Error::summary() const { return hint.empty() ? message : format("{}. {}", message, hint); }

void Error::raise() const {
    ErrorData data = as_error_data(*this, origin_.value_or(ErrorData{}), ERROR);
    // The server's own error already has its context lines, which reporting it afresh would repeat.
    if (origin_) ReThrowError(&data);
    ThrowErrorData(&data);
    pg_unreachable();
}

namespace pg {

void run_server_code(Action action) {
    sigjmp_buf landing;
    MemoryContext context = CurrentMemoryContext;
    {
        const Override<sigjmp_buf*> handler(PG_exception_stack, &landing);
        const Override<ErrorContextCallback*> callbacks(error_context_stack, error_context_stack);
        if (sigsetjmp(landing, 0) == 0) {
            action();
            return;
        }
    }
    throw_current_error(context);
}

void run_for_server(Action action) {
    // Static, because raising jumps out of this frame and would skip a local's destructor.
    static Error pending;
    try {
        action();
        return;
    } catch (Error& error) {
        pending = std::move(error);
    } catch (const std::bad_alloc&) {
        pending = Error(ERRCODE_OUT_OF_MEMORY, "out of memory");
    } catch (const std::exception& error) {
        pending = Error(ERRCODE_INTERNAL_ERROR, error.what());
    }
    pending.raise();
}

void notice(const std::string& message, const std::string& hint) {
    report(Error(ERRCODE_SUCCESSFUL_COMPLETION, message).with_hint(hint), NOTICE);
}

void warn(const Error& problem) { report(problem, WARNING); }

}  // namespace pg
}  // namespace loadguard
