// Turning the values of one source column into those of a target column.
#pragma once

#include "checksum/encoder.hpp"
#include "source/text_parser.hpp"

struct ExprState;
struct ExprContext;

namespace loadguard {

// A value, or NULL and the detail of why there is none.
struct Conversion {
    void put_in(pg::Row row, int column) const { is_null ? row.set_null(column) : row.set(column, value); }

    Datum value = 0;
    bool is_null = true;
    std::optional<std::string> flaw = std::nullopt;
};

class Converter {
public:
    // Throws if no value of the one type could be assigned to the other.
    Converter(const pg::Field& from, const pg::Field& to, const TextOptions& options,
              Spelling spelling = Spelling::People);

    // From now on, refuses a number or time that the cast would round or cut short. Text is left to
    // on_rounding, and never rounds into an integer.
    void refuse_loss(const pg::Field& from, const pg::Field& to);

    bool parses_text() const { return parser_.has_value(); }
    bool changes_nothing() const { return !parser_ && !epoch_unit_ && cast_ == nullptr; }

    // Call inside a gate, under pg::with_fixed_formats(). A bad value is refused, or raises an error.
    Parsed convert(Datum value, bool is_null);
    // The same for a converter from text.
    Parsed convert_text(std::string_view text);
    // The same for a single value, with no conditions on the caller. Costs a subtransaction.
    Conversion convert_safely(Datum value, bool is_null);

private:
    void plan_parser(const pg::Field& from, const pg::Field& to, const TextOptions& options,
                     Spelling spelling);
    void check_cast(Oid from_type, const pg::Field& to);
    Parsed read_count(Datum value);
    Parsed apply_cast(Parsed parsed);
    Datum evaluate(ExprState* cast, Datum value, bool& is_null);
    bool is_lost(Datum original, Datum converted);

    std::string column_, time_zone_;
    Oid from_type_;
    FmgrInfo* printer_ = nullptr;  // for a source that becomes text before it is parsed
    std::optional<TextParser> parser_;
    std::optional<EpochUnit> epoch_unit_;  // for a number that feeds a date or timestamp
    bool refuses_rounding_;                // by on_rounding
    ExprState* cast_ = nullptr;
    Oid float_type_ = InvalidOid;  // for a numeric that must not be rounded into a float
    ExprState* cast_back_ = nullptr;
    Encoder* source_encoder_ = nullptr;
    ExprContext* context_ = nullptr;
};

// Gives one conversion the conditions that it needs. The text of the original value is for a flaw.
Conversion convert_in_subtransaction(const std::string& column, const std::string& time_zone,
                                     Callback<Parsed()> convert, Callback<std::string()> original);

// Throws if epoch_unit, currency_symbols or on_rounding is not valid.
void check_conversion_options(const TextOptions& options);

// A reject's detail for a value that did not convert. The cause is a refusal's problem or an error.
std::string conversion_detail(const std::string& column, const std::string& value, const char* problem);
std::string conversion_detail(const std::string& column, const std::string& value, const Error& error);

}  // namespace loadguard
