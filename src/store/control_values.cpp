#include "store/control_values.hpp"

#include "pg/names.hpp"

extern "C" {
#include "utils/numeric.h"
#include "utils/uuid.h"
}

namespace loadguard {

int64 counter_value(const Column& column, Datum value) {
    if (column.base_type == NUMERICOID)
        return DatumGetInt64(pg::call([&] { return DirectFunctionCall1(numeric_int8, value); }));
    return column.base_type == INT2OID   ? DatumGetInt16(value)
           : column.base_type == INT4OID ? DatumGetInt32(value)
                                         : DatumGetInt64(value);
}

bool can_count(const Column& column) {
    return contains(std::initializer_list<Oid>{INT2OID, INT4OID, INT8OID, NUMERICOID}, column.base_type);
}

std::optional<Datum> checksum_datum(const Column& column, Hash128 hash) {
    const Datum uuid = uuid_datum(hash);
    if (column.base_type == UUIDOID) return uuid;
    if (column.base_type == BYTEAOID) return pg::text_datum({DatumGetPointer(uuid), UUID_LEN});
    constexpr int kHexDigits = 2 * UUID_LEN;
    const bool is_text =
        column.base_type == TEXTOID || column.base_type == VARCHAROID || column.base_type == BPCHAROID;
    if (!is_text || (column.base_typmod >= 0 && column.base_typmod < kHexDigits + VARHDRSZ))
        return std::nullopt;
    char hex[kHexDigits];
    hex_encode(DatumGetPointer(uuid), UUID_LEN, hex);
    return pg::text_datum({hex, sizeof(hex)});
}

Datum inscription_time(const Job& job, const PsaDesc& psa, TimestampTz instant) {
    if (psa.desc.columns[psa.timestamp].base_type == TIMESTAMPTZOID) return TimestampTzGetDatum(instant);
    Datum local = 0;
    pg::with_fixed_formats(job.target.text.time_zone.c_str(), [&] {
        local = pg::call(
            [&] { return DirectFunctionCall1(timestamptz_timestamp, TimestampTzGetDatum(instant)); });
    });
    return local;
}

Datum counter_datum(const Column& column, int64 value) {
    if (!can_count(column)) {
        throw Error(ERRCODE_DATATYPE_MISMATCH,
                    format("cannot derive values for column \"{}\", which is not a number", column.name))
            .with_hint("Make it a bigint.");
    }
    if (column.base_type == INT8OID) return Int64GetDatum(value);
    const PGFunction narrow = column.base_type == INT2OID   ? int82
                              : column.base_type == INT4OID ? int84
                                                            : int8_numeric;
    return pg::call([&] { return DirectFunctionCall1(narrow, Int64GetDatum(value)); });
}

}  // namespace loadguard
