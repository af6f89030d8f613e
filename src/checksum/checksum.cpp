// loadguard.checksum(record).
#include <new>

#include "checksum/encoder.hpp"
#include "pg/function.hpp"

using namespace loadguard;

namespace {

struct CallSite {
    Encoder* encoder;
    Bytes encoded;
};

CallSite& call_site(FmgrInfo* function) {
    if (function->fn_extra == nullptr) {
        pg::in_context(function->fn_mcxt, [&] {
            function->fn_extra =
                new (pg::allocate<CallSite>()) CallSite{pg::call(Encoder::for_type, RECORDOID), {}};
        });
    }
    return *static_cast<CallSite*>(function->fn_extra);
}

}  // namespace

SQL_FUNCTION(loadguard_checksum) {
    CallSite& site = call_site(fcinfo->flinfo);
    site.encoded.clear();
    pg::call([&] { site.encoder->encode_fields(PG_GETARG_DATUM(0), site.encoded); });
    return uuid_datum(hash_bytes128(site.encoded.view(), 0));
}
