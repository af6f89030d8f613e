// loadguard.checksum(record), and the form of it that takes a row's values.
#include <new>

#include "checksum/encoder.hpp"
#include "pg/function.hpp"

namespace loadguard {
namespace {

struct CallSite {
    Encoder** encoders;  // by argument
    Bytes encoded;
};

CallSite* new_call_site(FunctionCallInfo call_info, Callback<Oid(int)> type_of) {
    auto* catalog = new (pg::allocate<CallSite>()) CallSite{pg::allocate<Encoder*>(call_info->nargs), {}};
    for (int i = 0; i < call_info->nargs; i++)
        catalog->encoders[i] = pg::call([&] { return Encoder::for_type(type_of(i)); });
    return catalog;
}

CallSite& call_site(FunctionCallInfo call_info, Callback<Oid(int)> type_of) {
    FmgrInfo* function = call_info->flinfo;
    if (function->fn_extra == nullptr)
        pg::in_context(function->fn_mcxt, [&] { function->fn_extra = new_call_site(call_info, type_of); });
    CallSite& catalog = *static_cast<CallSite*>(function->fn_extra);
    catalog.encoded.clear();
    return catalog;
}

}  // namespace

SQL_FUNCTION(loadguard_checksum) {
    CallSite& catalog = call_site(fcinfo, [](int) { return RECORDOID; });
    pg::call([&] { catalog.encoders[0]->encode_fields(PG_GETARG_DATUM(0), catalog.encoded); });
    return uuid_datum(hash_bytes128(catalog.encoded.view(), 0));
}

SQL_FUNCTION(loadguard_checksum_of_values) {
    CallSite& catalog = call_site(fcinfo, [&](int i) { return get_fn_expr_argtype(fcinfo->flinfo, i); });
    int count = PG_NARGS();
    while (count > 0 && PG_ARGISNULL(count - 1)) count--;
    pg::call([&] {
        for (int i = 0; i < count; i++)
            catalog.encoders[i]->encode(PG_GETARG_DATUM(i), PG_ARGISNULL(i), catalog.encoded);
    });
    return uuid_datum(hash_bytes128(catalog.encoded.view(), 0));
}

}  // namespace loadguard
