#include "source/converter.hpp"

#include "pg/names.hpp"
#include "pg/varlena.hpp"
#include "source/rounding.hpp"
#include "table/table_desc.hpp"

extern "C" {
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
}

namespace loadguard {
namespace {

FmgrInfo* output_function(Oid type) {
    auto* function = pg::allocate<FmgrInfo>();
    pg::call([&] {
        Oid id = InvalidOid;
        bool is_varlena = false;
        getTypeOutputInfo(type, &id, &is_varlena);
        fmgr_info(id, function);
    });
    return function;
}

// False if there is no assignment cast. One that changes nothing leaves `planned` null.
bool plan_cast(Oid from_type, int32 from_typmod, const pg::Field& to, ExprState*& planned) {
    return pg::call([&] {
        CaseTestExpr* input = makeNode(CaseTestExpr);
        input->typeId = from_type;
        input->typeMod = from_typmod;
        input->collation = get_typcollation(from_type);
        Node* cast = coerce_to_target_type(nullptr, reinterpret_cast<Node*>(input), from_type, to.type,
                                           to.typmod, COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
        if (cast == nullptr) return false;
        assign_expr_collations(nullptr, cast);
        Expr* simplified = expression_planner(reinterpret_cast<Expr*>(cast));
        const Expr* work = simplified;
        while (IsA(work, RelabelType)) work = reinterpret_cast<const RelabelType*>(work)->arg;
        if (!IsA(work, CaseTestExpr)) planned = ExecInitExpr(simplified, nullptr);
        return true;
    });
}

}  // namespace

Converter::Converter(const pg::Field& from, const pg::Field& to, const TextOptions& options,
                     Spelling spelling)
    : column_(to.name),
      time_zone_(options.time_zone),
      from_type_(from.type),
      // A value that is only compared, and so has no column, may be rounded.
      refuses_rounding_(options.on_rounding == "reject" && !to.name.empty()) {
    const Oid base = pg::call(getBaseType, to.type);
    const Oid from_base = pg::call(getBaseType, from.type);
    const bool from_label = pg::call(type_is_enum, from_base) && from_base != base;

    if ((is_text_type(from_base) || from_label) && !is_text_type(base)) {
        if (from_label || pg::call(get_typlen, from_base) != -1) printer_ = output_function(from_base);
        plan_parser(from, to, options, spelling);
    } else if (plan_cast(from.type, from.typmod, to, cast_)) {
        if (refuses_rounding_) check_cast(from.type, to);
    } else if (is_numeric_type(from_base) && is_date_or_timestamp(base)) {
        if (from_base != NUMERICOID) printer_ = output_function(from_base);
        epoch_unit_ = epoch_unit_of(options, {to.name, from.name}, base);
        plan_cast(base, -1, to, cast_);
        if (refuses_rounding_) check_cast(base, to);
    } else {
        throw Error(
            ERRCODE_DATATYPE_MISMATCH,
            format("source column \"{}\" is of type {}, which cannot be assigned to column \"{}\" of type {}",
                   from.name, pg::type_sql(from.type, from.typmod), to.name,
                   pg::type_sql(to.type, to.typmod)))
            .with_hint("Cast the column in a view, and load from that.");
    }
    if (cast_ != nullptr) context_ = pg::call(CreateStandaloneExprContext);
}

// To be exact, it reads all the digits and leaves the rounding to the cast, which is checked.
void Converter::plan_parser(const pg::Field& from, const pg::Field& to, const TextOptions& options,
                            Spelling spelling) {
    int32 typmod = to.typmod;
    Oid type = pg::call(getBaseTypeAndTypmod, to.type, &typmod);
    const EpochUnit unit =
        is_date_or_timestamp(type) ? epoch_unit_of(options, {to.name, from.name}, type) : EpochUnit::Unset;
    // The server writes money with a currency symbol, which only money's input function reads.
    const bool is_checked =
        refuses_rounding_ && may_round(type, type) && (type != MONEYOID || spelling == Spelling::People);
    if (is_checked) type = unrounded_type(type);
    if (is_checked || unit != EpochUnit::Unset) typmod = -1;
    parser_.emplace(type, typmod, options, ParserRules{spelling, unit, refuses_rounding_});
    plan_cast(type, typmod, to, cast_);
    if (is_checked) check_cast(type, to);
}

void Converter::refuse_loss(const pg::Field& from, const pg::Field& to) {
    if (parser_ || refuses_rounding_) return;
    check_cast(epoch_unit_ ? pg::call(getBaseType, to.type) : from.type, to);
}

void Converter::check_cast(Oid from_type, const pg::Field& to) {
    if (cast_ == nullptr || !may_round(from_type, to.type)) return;
    const Oid base = pg::call(getBaseType, to.type);
    const Oid from_base = pg::call(getBaseType, from_type);
    // The cast from a float to numeric drops digits itself.
    if (base != MONEYOID && from_base != base && from_base == unrounded_type(base)) {
        float_type_ = base;
    } else if (plan_cast(to.type, to.typmod, {column_, from_base}, cast_back_)) {
        source_encoder_ = pg::call(Encoder::for_type, from_base);
    }
}

Datum Converter::evaluate(ExprState* cast, Datum value, bool& is_null) {
    context_->caseValue_datum = value;
    context_->caseValue_isNull = is_null;
    return ExecEvalExpr(cast, context_, &is_null);
}

bool Converter::is_lost(Datum original, Datum converted) {
    if (float_type_ != InvalidOid) return !float_holds(original, converted, float_type_);
    if (source_encoder_ == nullptr) return false;
    bool is_null = false;
    const Datum back = cast_back_ != nullptr ? evaluate(cast_back_, converted, is_null) : converted;
    Bytes before, after;
    source_encoder_->encode(original, false, before);
    source_encoder_->encode(back, is_null, after);
    return before.view() != after.view();
}

Parsed Converter::convert(Datum value, bool is_null) {
    if (is_null || (!parser_ && !epoch_unit_)) return apply_cast(Parsed::of(value, is_null));
    if (epoch_unit_) return apply_cast(read_count(value));
    return convert_text(printer_ != nullptr ? OutputFunctionCall(printer_, value) : pg::bytes_of(value));
}

Parsed Converter::convert_text(std::string_view text) {
    if (parser_) return apply_cast(parser_->parse(text));
    return apply_cast(
        Parsed::of(PointerGetDatum(cstring_to_text_with_len(text.data(), static_cast<int>(text.size())))));
}

// By way of text, since the cast from a float to numeric drops the last digits.
Parsed Converter::read_count(Datum value) {
    if (printer_ != nullptr) {
        value = DirectFunctionCall3(numeric_in, CStringGetDatum(OutputFunctionCall(printer_, value)),
                                    ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
    }
    return time_by_option(value, *epoch_unit_, refuses_rounding_);
}

Parsed Converter::apply_cast(Parsed parsed) {
    if (cast_ == nullptr || parsed.problem() != nullptr) return parsed;
    bool is_null = parsed.is_null();
    const Datum value = evaluate(cast_, parsed.value(), is_null);
    if (!is_null && is_lost(parsed.value(), value))
        return Parsed::refused("cannot be stored as it came: widen the column");
    return Parsed::of(value, is_null);
}

Conversion Converter::convert_safely(Datum value, bool is_null) {
    if (changes_nothing()) return {value, is_null};
    return convert_in_subtransaction(
        column_, time_zone_, [&] { return convert(value, is_null); },
        [&] { return is_null ? "NULL" : pg::value_text(value, from_type_); });
}

Conversion convert_in_subtransaction(const std::string& column, const std::string& time_zone,
                                     Callback<Parsed()> convert, Callback<std::string()> original) {
    Parsed result;
    const auto convert_in_gate = [&] { result = pg::call(convert); };
    const std::optional<Error> error = pg::attempt_on_data(
        [&] { pg::with_fixed_formats(time_zone.c_str(), convert_in_gate); }, &Error::could_be_bad_input);
    if (!error && result.problem() == nullptr) return {result.value(), result.is_null()};
    return {0, true,
            error ? conversion_detail(column, original(), *error)
                  : conversion_detail(column, original(), result.problem())};
}

void check_conversion_options(const TextOptions& options) {
    epoch_unit_of(options, {}, InvalidOid);
    check_currency_symbols(options.currency_symbols);
    if (options.on_rounding.empty() || options.on_rounding == "reject") return;
    throw Error(ERRCODE_INVALID_PARAMETER_VALUE,
                format("invalid value for on_rounding: \"{}\"", options.on_rounding))
        .with_hint("Use 'reject', or reset the option.");
}

std::string conversion_detail(const std::string& column, const std::string& value, const char* problem) {
    return format("column \"{}\": \"{}\" {}", column, shorten(value), problem);
}

std::string conversion_detail(const std::string& column, const std::string& value, const Error& error) {
    return conversion_detail(column, value, format("does not fit: {}", shorten(error.message)).c_str());
}

}  // namespace loadguard
