// The encoding's tags, and how single values are written after them. Use inside a gate.
#pragma once

#include "checksum/bytes.hpp"

namespace loadguard {

enum class Tag : uint8 {
    Null = 0,
    Integer = 1,
    Decimal = 2,
    NumericSpecial = 3,
    Float = 4,
    Text = 5,
    Binary = 6,
    Boolean = 7,
    Date = 8,
    Time = 9,
    TimeWithZone = 10,
    Timestamp = 11,
    Instant = 12,
    Interval = 13,
    Money = 14,
    Array = 15,
    Composite = 16,
    Range = 17,
    Multirange = 18,
    Jsonb = 19,
    JsonArray = 20,
    JsonObject = 21,
    End = 22,
};

template <typename... Integers>
void put(Bytes& out, Tag tag, Integers... numbers) {
    out.add_little_endian(static_cast<uint8>(tag));
    (out.add_little_endian(numbers), ...);
}

void put_binary(Bytes& out, std::string_view bytes);
// From the server's encoding.
void put_text(Bytes& out, std::string_view text);
void put_float(Bytes& out, double value);
void put_numeric(Bytes& out, Datum value);
void put_jsonb(Bytes& out, Datum value);

}  // namespace loadguard
