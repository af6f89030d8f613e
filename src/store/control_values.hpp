// The values that a load derives for a PSA's control columns, in whatever types an adopted table gives those.
#pragma once

#include "checksum/encoder.hpp"
#include "model/job.hpp"
#include "store/psa_desc.hpp"

namespace loadguard {

// The load's instant as a value of the PSA's inscription timestamp.
Datum inscription_time(const Job& job, const PsaDesc& psa, TimestampTz instant);

bool can_count(const Column& column);
int64 counter_value(const Column& column, Datum value);
// Throws if the column is not of a type that can count.
Datum counter_datum(const Column& column, int64 value);

// Nothing for a type that cannot hold one.
std::optional<Datum> checksum_datum(const Column& column, Hash128 hash);

}  // namespace loadguard
