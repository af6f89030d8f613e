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
    auto* site = new (pg::allocate<CallSite>()) CallSite{pg::allocate<Encoder*>(call_info->nargs), {}};
    for (int i = 0; i < call_info->nargs; i++)
        site->encoders[i] = pg::call([&] { return Encoder::for_type(type_of(i)); });
    return site;
}

CallSite& call_site(FunctionCallInfo call_info, Callback<Oid(int)> type_of) {
    FmgrInfo* function = call_info->flinfo;
    if (function->fn_extra == nullptr)
        pg::in_context(function->fn_mcxt, [&] { function->fn_extra = new_call_site(call_info, type_of); });
    CallSite& site = *static_cast<CallSite*>(function->fn_extra);
    site.encoded.clear();
    return site;
}

}  // namespace

SQL_FUNCTION(loadguard_checksum) {
    CallSite& site = call_site(fcinfo, [](int) { return RECORDOID; });
    pg::call([&] { site.encoders[0]->encode_fields(PG_GETARG_DATUM(0), site.encoded); });
    return uuid_datum(hash_bytes128(site.encoded.view(), 0));
}

SQL_FUNCTION(loadguard_checksum_of_values) {
    CallSite& site = call_site(fcinfo, [&](int i) { return get_fn_expr_argtype(fcinfo->flinfo, i); });
    int count = PG_NARGS();
    while (count > 0 && PG_ARGISNULL(count - 1)) count--;
    pg::call([&] {
        for (int i = 0; i < count; i++)
            site.encoders[i]->encode(PG_GETARG_DATUM(i), PG_ARGISNULL(i), site.encoded);
    });
    return uuid_datum(hash_bytes128(site.encoded.view(), 0));
}

}  // namespace loadguard
