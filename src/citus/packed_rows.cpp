// loadguard.pack() and loadguard.unpack(): rows on their way to a shard.
#include "pg/function.hpp"
#include "pg/packing.hpp"
#include "pg/varlena.hpp"

extern "C" {
#include "funcapi.h"
#include "utils/typcache.h"
}

namespace loadguard {
namespace {

// The call's own Packer, made on the first call and whenever the row type changes.
const Packer& packer_of(FunctionCallInfo call_info, Oid type, int32 typmod, Callback<TupleDesc()> describe) {
    auto*& packer = reinterpret_cast<Packer*&>(call_info->flinfo->fn_extra);
    if (packer == nullptr || packer->description()->tdtypeid != type ||
        packer->description()->tdtypmod != typmod) {
        pg::in_context(call_info->flinfo->fn_mcxt,
                       [&] { packer = new (pg::allocate<Packer>()) Packer(describe()); });
    }
    return *packer;
}

}  // namespace

SQL_FUNCTION(loadguard_pack) {
    HeapTupleHeader header = pg::call([&] { return PG_GETARG_HEAPTUPLEHEADER(0); });
    const Oid type = HeapTupleHeaderGetTypeId(header);
    const int32 typmod = HeapTupleHeaderGetTypMod(header);
    const Packer& packer =
        packer_of(fcinfo, type, typmod, [&] { return pg::call(lookup_rowtype_tupdesc_copy, type, typmod); });
    const pg::Row row = pg::Row::allocate(packer.description()->natts);
    HeapTupleData tuple{};
    tuple.t_len = HeapTupleHeaderGetDatumLength(header);
    tuple.t_data = header;
    pg::call(heap_deform_tuple, &tuple, packer.description(), row.values, row.nulls);
    return bytea_datum(packer.pack(row));
}

SQL_FUNCTION(loadguard_unpack) {
    auto*& packer = reinterpret_cast<Packer*&>(fcinfo->flinfo->fn_extra);
    if (packer == nullptr) {
        pg::in_context(fcinfo->flinfo->fn_mcxt, [&] {
            TupleDesc wanted = nullptr;
            if (pg::call(get_call_result_type, fcinfo, nullptr, &wanted) != TYPEFUNC_COMPOSITE)
                throw Error(ERRCODE_FEATURE_NOT_SUPPORTED,
                            "loadguard.unpack() needs a column definition list");
            packer = new (pg::allocate<Packer>())
                Packer(pg::call([&] { return BlessTupleDesc(CreateTupleDescCopy(wanted)); }));
        });
    }
    const pg::Row row = packer->unpack(pg::call(pg::bytes_of, PG_GETARG_DATUM(0)));
    return pg::call(
        [&] { return HeapTupleGetDatum(heap_form_tuple(packer->description(), row.values, row.nulls)); });
}

}  // namespace loadguard
