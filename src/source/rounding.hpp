// Knowing when a conversion has rounded a number or a time.
#pragma once

#include "pg/rows.hpp"

namespace loadguard {

// These take types that are no domains.
bool is_integer_type(Oid type);
bool is_float_type(Oid type);
// An integer, a float or numeric.
bool is_numeric_type(Oid type);
// A date, timestamp or timestamptz.
bool is_date_or_timestamp(Oid type);
// Likewise, or a time or interval.
bool is_temporal_type(Oid type);
// The type under any domains, or that of an array's elements.
Oid scalar_type_of(Oid type);

// Whether a cast between the types could round, if it does anything.
bool may_round(Oid from, Oid to);

// The type that keeps all the digits of text that is meant for the given one.
Oid unrounded_type(Oid type);

// Whether a float is the numeric that it was made from, to as many digits as that has. So a float holds 0.1.
// The type is a float's, or that of an array of them. Call inside a gate.
bool float_holds(Datum number, Datum as_float, Oid type);

// Whether a fraction in the text of a time goes on past microseconds.
bool has_nanoseconds(std::string_view text);

}  // namespace loadguard
