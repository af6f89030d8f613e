// Reading a watermark's values as times, to know how far they can be trusted.
#pragma once

#include "pg/error.hpp"

extern "C" {
#include "pgtime.h"
}

namespace loadguard {

// For dates, timestamps, and text that starts with an ISO date. A value of any other kind is no time.
class SourceClock {
public:
    // The zone is that of values which name none.
    SourceClock(Oid type, const std::string& time_zone, TimestampTz now);

    bool is_future(Datum value) const;
    // The value, or the start of its hour if the zone repeats that: lower values may then be yet to come.
    Datum settled(Datum value) const;

private:
    Timestamp settled_time(Timestamp wall_time) const;
    bool is_future_wall_time(Timestamp wall_time) const;

    Oid type_;
    bool is_text_;
    pg_tz* zone_ = nullptr;
    TimestampTz now_;
    Timestamp wall_now_ = 0;
};

bool starts_with_date(std::string_view text);

}  // namespace loadguard
