// Functions that SQL calls.
#pragma once

#include "pg/rows.hpp"

// Defines a function for SQL to call, behind the entry gate: SQL_FUNCTION(name) { ...; return datum; }
#define SQL_FUNCTION(name)                                                \
    static Datum name##_body(FunctionCallInfo fcinfo);                    \
    extern "C" {                                                          \
    PGDLLEXPORT Datum name(FunctionCallInfo fcinfo) {                     \
        return loadguard::pg::entry([&] { return name##_body(fcinfo); }); \
    }                                                                     \
    PG_FUNCTION_INFO_V1(name);                                            \
    }                                                                     \
    static Datum name##_body(FunctionCallInfo fcinfo)

namespace loadguard::pg {

// The input arguments of a call, by the names that the function's SQL declaration gives them.
class Arguments {
public:
    explicit Arguments(FunctionCallInfo call_info);

    const Strings& names() const { return names_; }
    Oid type(const std::string& name) const;

    // Nothing for NULL.
    std::optional<Datum> get(const std::string& name) const;
    std::optional<std::string> text(const std::string& name) const;
    std::optional<TimestampTz> instant(const std::string& name) const;
    bool flag(const std::string& name) const;
    // InvalidOid for NULL. Throws if the relation does not exist.
    Oid relation(const std::string& name) const;

    Datum required(const std::string& name) const;
    Oid required_relation(const std::string& name) const;

private:
    int position(const std::string& name) const;

    FunctionCallInfo call_info_;
    Strings names_;
    std::vector<Oid> types_;
};

// The composite value that a function returns, from its columns.
Datum result_row(FunctionCallInfo call_info, Row row);

}  // namespace loadguard::pg
