#include "source/stand_in.hpp"

#include "pg/numeric.hpp"
#include "pg/varlena.hpp"

extern "C" {
#include "utils/date.h"
#include "utils/uuid.h"
}

namespace loadguard {
namespace {

bool is_zero(Oid type, Datum value) {
    constexpr int64 kDaysOf1970 = UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE;
    switch (type) {
        case DATEOID:
            return DatumGetDateADT(value) == kDaysOf1970;
        case TIMESTAMPOID:
        case TIMESTAMPTZOID:
            return DatumGetTimestamp(value) == kDaysOf1970 * USECS_PER_DAY;
        case TEXTOID:
        case VARCHAROID:
        case BPCHAROID:
        case BYTEAOID:
            return pg::call(pg::bytes_of, value).find_first_not_of(' ') == std::string_view::npos;
        case NUMERICOID:
            return pg::call([&] { return pg::as_integer(pg::read_numeric(pg::bytes_of(value))) == 0; });
        case UUIDOID:
            return all_of(std::string_view(DatumGetPointer(value), UUID_LEN),
                          [](char byte) { return byte == 0; });
        case BOOLOID:
        case INT2OID:
        case INT4OID:
        case INT8OID:
            return value == 0;
        default:
            return false;
    }
}

}  // namespace

bool may_have_stand_in(const Job& job, pg::Row deleted) {
    if (job.target.payload_format != "debezium") return false;
    return any_of(job.desc.positions_of(job.target.key), [&](int column) {
        return !deleted.nulls[column] && is_zero(job.desc.columns[column].base_type, deleted.values[column]);
    });
}

}  // namespace loadguard
