#include "source/converter.hpp"

#include "pg/names.hpp"
#include "pg/varlena.hpp"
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

Converter::Converter(const pg::Field& from, const pg::Field& to, const TextOptions& options)
    : column_(to.name), time_zone_(options.time_zone), from_type_(from.type) {
    int32 base_typmod = to.typmod;
    const Oid base = pg::call(getBaseTypeAndTypmod, to.type, &base_typmod);
    const Oid from_base = pg::call(getBaseType, from.type);
    const bool from_text = is_text_type(from_base);
    const bool from_label = pg::call(type_is_enum, from_base) && from_base != base;

    if ((from_text || from_label) && !is_text_type(base)) {
        if (from_label || pg::call(get_typlen, from_base) != -1) printer_ = output_function(from_base);
        parser_.emplace(base, base_typmod, options);
        plan_cast(base, base_typmod, to, cast_);
    } else if (!plan_cast(from.type, from.typmod, to, cast_)) {
        throw Error(
            ERRCODE_DATATYPE_MISMATCH,
            format("source column \"{}\" is of type {}, which cannot be assigned to column \"{}\" of type {}",
                   from.name, pg::type_sql(from.type, from.typmod), to.name,
                   pg::type_sql(to.type, to.typmod)))
            .with_hint("Cast the column in a view, and load from that.");
    }
    if (cast_ != nullptr) context_ = pg::call(CreateStandaloneExprContext);
}

void Converter::refuse_loss(const pg::Field& from, const pg::Field& to) {
    constexpr Oid kIntegers[] = {INT2OID, INT4OID, INT8OID};
    constexpr Oid kFractional[] = {NUMERICOID,     FLOAT4OID, FLOAT8OID, TIMESTAMPOID,
                                   TIMESTAMPTZOID, TIMEOID,   TIMETZOID, INTERVALOID};
    const Oid from_base = pg::call(getBaseType, from.type);
    const bool may_round = contains(kIntegers, from_base)
                               ? !contains(kIntegers, pg::call(getBaseType, to.type))
                               : contains(kFractional, from_base);
    if (cast_ == nullptr || !may_round || is_text_type(to.type)) return;
    if (plan_cast(to.type, to.typmod, {from.name, from_base}, cast_back_))
        source_encoder_ = pg::call(Encoder::for_type, from_base);
}

Datum Converter::evaluate(ExprState* cast, Datum value, bool& is_null) {
    context_->caseValue_datum = value;
    context_->caseValue_isNull = is_null;
    return ExecEvalExpr(cast, context_, &is_null);
}

bool Converter::is_lost(Datum original, Datum converted) {
    bool is_null = false;
    const Datum back = cast_back_ != nullptr ? evaluate(cast_back_, converted, is_null) : converted;
    Bytes before, after;
    source_encoder_->encode(original, false, before);
    source_encoder_->encode(back, is_null, after);
    return before.view() != after.view();
}

Parsed Converter::convert(Datum value, bool is_null) {
    const Parsed parsed =
        !parser_ || is_null
            ? Parsed::of(value, is_null)
            : parser_->parse(printer_ != nullptr ? OutputFunctionCall(printer_, value) : pg::bytes_of(value));
    return cast_ == nullptr || parsed.problem() != nullptr ? parsed : apply_cast(parsed, value);
}

Parsed Converter::apply_cast(Parsed parsed, Datum original) {
    bool is_null = parsed.is_null();
    const Datum value = evaluate(cast_, parsed.value(), is_null);
    if (source_encoder_ != nullptr && !is_null && is_lost(original, value))
        return Parsed::refused("cannot be stored as it came: widen the column");
    return Parsed::of(value, is_null);
}

Conversion Converter::convert_safely(Datum value, bool is_null) {
    if (changes_nothing()) return {value, is_null};
    Parsed result;
    const auto convert_in_gate = [&] { result = pg::call([&] { return convert(value, is_null); }); };
    const std::optional<Error> error = pg::attempt_on_data(
        [&] { pg::with_fixed_formats(time_zone_.c_str(), convert_in_gate); }, &Error::could_be_bad_input);
    if (!error && result.problem() == nullptr) return {result.value(), result.is_null()};
    const std::string text = is_null ? "NULL" : pg::value_text(value, from_type_);
    return {0, true,
            error ? conversion_detail(column_, text, *error)
                  : conversion_detail(column_, text, result.problem())};
}

std::string conversion_detail(const std::string& column, const std::string& value, const char* problem) {
    return format("column \"{}\": \"{}\" {}", column, shorten(value), problem);
}

std::string conversion_detail(const std::string& column, const std::string& value, const Error& error) {
    return conversion_detail(column, value, format("does not fit: {}", shorten(error.message)).c_str());
}

}  // namespace loadguard
