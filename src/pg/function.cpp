#include "pg/function.hpp"

#include "pg/names.hpp"

extern "C" {
#include "catalog/pg_proc.h"
#include "funcapi.h"
#include "utils/syscache.h"
}

namespace loadguard::pg {

Arguments::Arguments(FunctionCallInfo call_info) : call_info_(call_info) {
    Oid* types = nullptr;
    char** names = nullptr;
    char* modes = nullptr;
    const int count = call([&] {
        HeapTuple function = SearchSysCache1(PROCOID, ObjectIdGetDatum(call_info->flinfo->fn_oid));
        if (function == nullptr)
            elog(ERROR, "cache lookup failed for function %u", call_info->flinfo->fn_oid);
        const int all = get_func_arg_info(function, &types, &names, &modes);
        ReleaseSysCache(function);
        return all;
    });
    for (int i = 0; i < count; i++) {
        if (modes != nullptr && (modes[i] == PROARGMODE_OUT || modes[i] == PROARGMODE_TABLE)) continue;
        names_.emplace_back(names[i]);
        types_.push_back(types[i]);
    }
}

int Arguments::position(const std::string& name) const {
    const auto found = std::find(names_.begin(), names_.end(), name);
    if (found == names_.end()) {
        throw Error(ERRCODE_UNDEFINED_PARAMETER, format("function is declared without argument \"{}\"", name))
            .with_hint("Run ALTER EXTENSION pg_loadguard UPDATE.");
    }
    return static_cast<int>(found - names_.begin());
}

Oid Arguments::type(const std::string& name) const { return types_[position(name)]; }

std::optional<Datum> Arguments::get(const std::string& name) const {
    const NullableDatum& argument = call_info_->args[position(name)];
    return argument.isnull ? std::nullopt : std::optional(argument.value);
}

std::optional<std::string> Arguments::text(const std::string& name) const {
    const auto value = get(name);
    return value ? std::optional(datum_text(*value)) : std::nullopt;
}

std::optional<TimestampTz> Arguments::instant(const std::string& name) const {
    const auto value = get(name);
    return value ? std::optional(DatumGetTimestampTz(*value)) : std::nullopt;
}

bool Arguments::flag(const std::string& name) const {
    return DatumGetBool(get(name).value_or(BoolGetDatum(false)));
}

Oid Arguments::relation(const std::string& name) const {
    return get(name) ? required_relation(name) : InvalidOid;
}

Datum Arguments::required(const std::string& name) const {
    const auto value = get(name);
    if (!value) throw Error(ERRCODE_NULL_VALUE_NOT_ALLOWED, format("{} must not be NULL", name));
    return *value;
}

Oid Arguments::required_relation(const std::string& name) const {
    const Oid id = DatumGetObjectId(required(name));
    if (relation_kind(id) == '\0') {
        throw Error(ERRCODE_UNDEFINED_TABLE,
                    format("relation with OID {}, given as {}, does not exist", id, name));
    }
    return id;
}

Datum result_row(FunctionCallInfo call_info, Row row) {
    return call([&] {
        TupleDesc description = nullptr;
        if (get_call_result_type(call_info, nullptr, &description) != TYPEFUNC_COMPOSITE) {
            elog(ERROR, "function does not return a row");
        }
        return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(description), row.values, row.nulls));
    });
}

}  // namespace loadguard::pg
