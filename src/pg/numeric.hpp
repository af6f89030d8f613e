// The stored form of numeric. The server keeps it private, but pg_upgrade depends on it never changing,
// and going through text or the arithmetic functions would be several times slower.
#pragma once

#include "pg/server.hpp"

namespace loadguard::pg {

constexpr int kNumericBase = 10000;
constexpr int kDigitsPerLimb = 4;

// The value is the sum of limb(i) * kNumericBase^(weight - i). No limb at either end is zero.
struct NumericParts {
    enum class Kind : uint8 { Finite, NotANumber, Infinity, NegativeInfinity };

    Kind kind = Kind::Finite;
    bool negative = false;
    int weight = 0;
    int limb_count = 0;
    const char* limbs = nullptr;  // may be unaligned

    int16 limb(int index) const {
        int16 value = 0;
        memcpy(&value, limbs + index * sizeof(value), sizeof(value));
        return value;
    }
};

namespace numeric_header {
constexpr uint16 kKindMask = 0xC000, kShort = 0x8000, kSpecial = 0xC000, kLongNegative = 0x4000;
constexpr uint16 kInfinity = 0xD000, kNegativeInfinity = 0xF000, kSpecialMask = 0xF000;
constexpr uint16 kShortNegative = 0x2000, kShortWeightSign = 0x0040, kShortWeightMask = 0x003F;
constexpr int kShortScaleShift = 7;
}  // namespace numeric_header

// From the bytes after the varlena header.
inline NumericParts read_numeric(std::string_view bytes) {
    using namespace numeric_header;
    using Kind = NumericParts::Kind;
    NumericParts parts;
    uint16 header = 0;
    memcpy(&header, bytes.data(), sizeof(header));
    size_t header_size = sizeof(header);
    if ((header & kKindMask) == kSpecial) {
        const uint16 special = header & kSpecialMask;
        parts.kind = special == kInfinity           ? Kind::Infinity
                     : special == kNegativeInfinity ? Kind::NegativeInfinity
                                                    : Kind::NotANumber;
        return parts;
    }
    if ((header & kKindMask) == kShort) {
        parts.negative = (header & kShortNegative) != 0;
        parts.weight = (header & kShortWeightMask) - (header & kShortWeightSign);
    } else {
        int16 weight = 0;
        memcpy(&weight, bytes.data() + header_size, sizeof(weight));
        header_size += sizeof(weight);
        parts.negative = (header & kKindMask) == kLongNegative;
        parts.weight = weight;
    }
    parts.limbs = bytes.data() + header_size;
    parts.limb_count = static_cast<int>((bytes.size() - header_size) / sizeof(int16));
    return parts;
}

// Of a finite number. Nothing if it has a fraction or does not fit.
inline std::optional<int64> as_integer(const NumericParts& number) {
    constexpr int kGreatestWeight = 4;  // an int64 has at most 19 digits
    if (number.limb_count == 0) return 0;
    if (number.limb_count > number.weight + 1 || number.weight > kGreatestWeight) return std::nullopt;
    int64 value = 0;
    for (int i = 0; i <= number.weight; i++) {
        const int64 limb = i < number.limb_count ? number.limb(i) : 0;
        if (__builtin_mul_overflow(value, kNumericBase, &value) ||
            __builtin_add_overflow(value, number.negative ? -limb : limb, &value)) {
            return std::nullopt;
        }
    }
    return value;
}

// The number magnitude / 10^scale, for a scale of at most 18. Call inside a gate.
Datum make_numeric(bool negative, uint64 magnitude, int scale);

}  // namespace loadguard::pg
