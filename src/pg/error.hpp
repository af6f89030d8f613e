// The two gates between the server's errors, which are long jumps, and C++ exceptions.
//
// pg::call() runs server code and throws what it raises, so no jump passes a destructor. Between it
// and the server, only trivially destructible locals may be live. pg::entry() runs C++ code for the
// server and raises what it throws, so no exception enters the server.
//
// Catching an Error does not clean up the server: only pg::attempt() (scope.hpp) may carry on after one.
#pragma once

#include <exception>

#include "pg/util.hpp"

namespace loadguard {

class Error : public std::exception {
public:
    Error() = default;
    Error(int sqlstate, std::string message) : sqlstate(sqlstate), message(std::move(message)) {}
    explicit Error(const ErrorData& data);

    Error with_detail(std::string text) &&;
    Error with_hint(std::string text) &&;

    const char* what() const noexcept override { return message.c_str(); }

    bool is_cancel() const;
    // What one bad row can cause: a data or constraint error, a size limit, or a user's RAISE.
    bool is_bad_data() const;
    // Input functions refuse text under all sorts of codes. This is any but those of a server in trouble.
    bool could_be_bad_input() const;
    // The message and the hint in one line. The detail is left out, as the server quotes rows in it.
    std::string summary() const;

    // Hands the error to the server.
    [[noreturn]] void raise() const;

    int sqlstate = ERRCODE_INTERNAL_ERROR;
    std::string message, detail, hint, context;
    std::string schema, table, column, constraint, datatype;

private:
    // Of an error that the server raised, the fields that own no memory.
    std::optional<ErrorData> origin_;
};

namespace pg {

void run_server_code(Action action);
void run_for_server(Action action);

template <typename F>
auto through_gate(void (*gate)(Action), const F& body) {
    using Result = decltype(body());
    if constexpr (std::is_void_v<Result>) {
        gate(body);
    } else {
        static_assert(std::is_trivially_destructible_v<Result>, "a long jump must not skip a destructor");
        Result result{};
        gate([&] { result = body(); });
        return result;
    }
}

template <typename F, typename... Args>
auto call(const F& function, const Args&... args) {
    return through_gate(run_server_code, [&] { return function(args...); });
}

template <typename F>
auto entry(const F& body) {
    return through_gate(run_for_server, body);
}

inline void check_for_interrupts() {
    if (INTERRUPTS_PENDING_CONDITION()) call(ProcessInterrupts);
}

void notice(const std::string& message, const std::string& hint = {});
void warn(const Error& problem);

}  // namespace pg
}  // namespace loadguard
