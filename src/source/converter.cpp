#include "source/converter.hpp"

#include "pg/names.hpp"
#include "pg/varlena.hpp"
#include "shape/shape.hpp"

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

}  // namespace

Converter::Converter(const pg::Field& from, const pg::Field& to, const TextOptions& options) {
    int32 base_typmod = to.typmod;
    const Oid base = pg::call(getBaseTypeAndTypmod, to.type, &base_typmod);
    const Oid from_base = pg::call(getBaseType, from.type);
    const bool from_text = is_text_type(from_base);
    const bool from_label = pg::call(type_is_enum, from_base) && from_base != base;

    if ((from_text || from_label) && !is_text_type(base)) {
        if (from_label || pg::call(get_typlen, from_base) != -1) printer_ = output_function(from_base);
        parser_.emplace(base, base_typmod, options);
        prepare_cast(base, base_typmod, to);
    } else if (!prepare_cast(from.type, from.typmod, to)) {
        throw Error(
            ERRCODE_DATATYPE_MISMATCH,
            format("source column \"{}\" is of type {}, which cannot be assigned to column \"{}\" of type {}",
                   from.name, pg::type_sql(from.type, from.typmod), to.name,
                   pg::type_sql(to.type, to.typmod)))
            .with_hint("Cast the column in a view, and load from that.");
    }
}

bool Converter::prepare_cast(Oid from_type, int32 from_typmod, const pg::Field& to) {
    return pg::call([&] {
        CaseTestExpr* input = makeNode(CaseTestExpr);
        input->typeId = from_type;
        input->typeMod = from_typmod;
        input->collation = get_typcollation(from_type);
        Node* cast = coerce_to_target_type(nullptr, reinterpret_cast<Node*>(input), from_type, to.type,
                                           to.typmod, COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
        if (cast == nullptr) return false;
        assign_expr_collations(nullptr, cast);
        Expr* planned = expression_planner(reinterpret_cast<Expr*>(cast));
        const Expr* work = planned;
        while (IsA(work, RelabelType)) work = reinterpret_cast<const RelabelType*>(work)->arg;
        if (!IsA(work, CaseTestExpr)) {
            cast_ = ExecInitExpr(planned, nullptr);
            context_ = CreateStandaloneExprContext();
        }
        return true;
    });
}

Parsed Converter::convert(Datum value, bool is_null) {
    Parsed result{value, is_null, nullptr};
    if (parser_ && !is_null) {
        result =
            parser_->parse(printer_ != nullptr ? OutputFunctionCall(printer_, value) : pg::bytes_of(value));
    }
    if (cast_ != nullptr && result.problem == nullptr) {
        context_->caseValue_datum = result.value;
        context_->caseValue_isNull = result.is_null;
        result.value = ExecEvalExpr(cast_, context_, &result.is_null);
    }
    return result;
}

std::string conversion_detail(const std::string& column, const std::string& value, const char* problem) {
    return format("column \"{}\": \"{}\" {}", column, shorten(value), problem);
}

std::string conversion_detail(const std::string& column, const std::string& value, const Error& error) {
    return conversion_detail(column, value, format("does not fit: {}", shorten(error.message)).c_str());
}

}  // namespace loadguard
