#include "commands/load_file.hpp"

#include "load/entry_points.hpp"

namespace loadguard {
namespace {

InputFile given_file(const pg::Arguments& arguments) {
    const std::optional<std::string> path = arguments.text("path"), name = arguments.text("name");
    const std::optional<Datum> content = arguments.get("content"), expected = arguments.get("expected_rows");
    if (path.has_value() == content.has_value()) {
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE, "exactly one of path and content must be given")
            .with_hint("For a file on the client, use \\copy ... (FORMAT loadguard).");
    }
    return input_file(path ? open_server_file(*path) : bytes_of_value(*content), name ? name : path,
                      expected ? std::optional(DatumGetInt64(*expected)) : std::nullopt);
}

}  // namespace

InputFile input_file(std::unique_ptr<FileBytes> bytes, std::optional<std::string> name,
                     std::optional<int64> expected_rows) {
    if (expected_rows.value_or(0) < 0) {
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE, "expected_rows must not be negative")
            .with_hint("Give the number of the file's data lines.");
    }
    return {std::move(bytes), {std::move(name), 0, ""}, expected_rows};
}

SQL_FUNCTION(loadguard_load_file) {
    const pg::Arguments arguments(fcinfo);
    Request request = common_request(arguments);
    InputFile file = given_file(arguments);
    request.file = &file;
    return load_for_sql(fcinfo, request);
}

SQL_FUNCTION(loadguard_run_file) {
    const pg::Arguments arguments(fcinfo);
    Request request = common_request(arguments);
    InputFile file = given_file(arguments);
    request.file = &file;
    run_for_sql(fcinfo, "run_file", "load_file", request);
    PG_RETURN_VOID();
}

}  // namespace loadguard
