#include "source/rounding.hpp"

#include "pg/numeric.hpp"
#include "pg/varlena.hpp"
#include "source/text_parser.hpp"

extern "C" {
#include "utils/array.h"
}

namespace loadguard {
namespace {

int significant_digits(const pg::NumericParts& number) {
    int digits = number.limb_count * pg::kDigitsPerLimb;
    for (int first = number.limb(0); first < pg::kNumericBase / 10; first *= 10) digits--;
    for (int last = number.limb(number.limb_count - 1); last % 10 == 0; last /= 10) digits--;
    return digits;
}

bool is_same_number(Datum number, const char* text) {
    const Datum other = DirectFunctionCall3(numeric_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid),
                                            Int32GetDatum(-1));
    return DatumGetBool(DirectFunctionCall2(numeric_eq, number, other));
}

bool floats_hold(Datum numbers, Datum floats) {
    ArrayType* array = DatumGetArrayTypeP(floats);
    ArrayIterator next_number = array_create_iterator(DatumGetArrayTypeP(numbers), 0, nullptr);
    ArrayIterator next_float = array_create_iterator(array, 0, nullptr);
    Datum number = 0, as_float = 0;
    bool is_null = false;
    while (array_iterate(next_number, &number, &is_null) && array_iterate(next_float, &as_float, &is_null)) {
        if (!is_null && !float_holds(number, as_float, ARR_ELEMTYPE(array))) return false;
    }
    return true;
}

}  // namespace

bool is_integer_type(Oid type) { return type == INT2OID || type == INT4OID || type == INT8OID; }

bool is_float_type(Oid type) { return type == FLOAT4OID || type == FLOAT8OID; }

bool is_numeric_type(Oid type) { return is_integer_type(type) || is_float_type(type) || type == NUMERICOID; }

bool is_date_or_timestamp(Oid type) {
    return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

bool is_temporal_type(Oid type) {
    return is_date_or_timestamp(type) || type == TIMEOID || type == TIMETZOID || type == INTERVALOID;
}

Oid scalar_type_of(Oid type) {
    const Oid element = pg::call(get_base_element_type, type);
    return pg::call(getBaseType, element != InvalidOid ? element : type);
}

bool may_round(Oid from, Oid to) {
    from = scalar_type_of(from);
    to = scalar_type_of(to);
    if (is_text_type(to)) return false;
    if (is_integer_type(from)) return !is_integer_type(to);
    return is_numeric_type(from) || from == MONEYOID || (is_temporal_type(from) && from != DATEOID);
}

Oid unrounded_type(Oid type) {
    if (is_float_type(type) || type == MONEYOID) return NUMERICOID;
    return type == FLOAT4ARRAYOID || type == FLOAT8ARRAYOID ? NUMERICARRAYOID : type;
}

bool float_holds(Datum number, Datum as_float, Oid type) {
    if (!is_float_type(type)) return floats_hold(number, as_float);
    const pg::NumericParts parts = pg::read_numeric(pg::bytes_of(number));
    if (parts.limb_count == 0) return true;
    const Datum shortest = DirectFunctionCall1(type == FLOAT4OID ? float4out : float8out, as_float);
    if (is_same_number(number, DatumGetCString(shortest))) return true;
    const double value = type == FLOAT4OID ? DatumGetFloat4(as_float) : DatumGetFloat8(as_float);
    return is_same_number(number, psprintf("%.*e", significant_digits(parts) - 1, value));
}

bool has_nanoseconds(std::string_view text) {
    constexpr int kKeptDigits = 6;
    int place = -1;  // in a fraction, the digits so far
    for (const char c : text) {
        if (!is_digit(c)) {
            place = c == '.' || c == ',' ? 0 : -1;
        } else if (place >= 0 && ++place > kKeptDigits && c != '0') {
            return true;
        }
    }
    return false;
}

}  // namespace loadguard
