// Turning the values of one source column into those of a target column.
#pragma once

#include "source/text_parser.hpp"

struct ExprState;
struct ExprContext;

namespace loadguard {

class Converter {
public:
    // Throws if no value of the one type could be assigned to the other.
    Converter(const pg::Field& from, const pg::Field& to, const TextOptions& options);

    bool changes_nothing() const { return !parser_ && cast_ == nullptr; }

    // Call inside a gate, under pg::with_fixed_formats(). A bad value is refused, or raises an error.
    Parsed convert(Datum value, bool is_null);

private:
    bool prepare_cast(Oid from_type, int32 from_typmod, const pg::Field& to);

    FmgrInfo* printer_ = nullptr;  // for a source that becomes text before it is parsed
    std::optional<TextParser> parser_;
    ExprState* cast_ = nullptr;
    ExprContext* context_ = nullptr;
};

// A reject's detail for a value that did not convert. The cause is a refusal's problem or an error.
std::string conversion_detail(const std::string& column, const std::string& value, const char* problem);
std::string conversion_detail(const std::string& column, const std::string& value, const Error& error);

}  // namespace loadguard
