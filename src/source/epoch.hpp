// The option epoch_unit: numbers that count days, seconds or parts of a second since 1970.
#pragma once

#include "catalog/target.hpp"
#include "source/parsed.hpp"

namespace loadguard {

enum class EpochUnit : uint8 { Unset, Seconds, Milliseconds, Microseconds, Nanoseconds, Days };

// What the option says of a column, by any of its names. Throws if the option is not valid.
EpochUnit epoch_unit_of(const TextOptions& options, const Strings& names, Oid type);

// These take a numeric, and run inside a gate.

// A bigint.
Parsed count_microseconds(Datum count, EpochUnit unit, bool must_be_exact);
// A date if the unit is Days, or else a timestamp in UTC.
Parsed time_since_1970(Datum count, EpochUnit unit, bool must_be_exact);
// Likewise for a unit from epoch_unit, which may be unset or mistaken.
Parsed time_by_option(Datum count, EpochUnit unit, bool must_be_exact);

}  // namespace loadguard
