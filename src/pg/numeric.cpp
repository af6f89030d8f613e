#include "pg/numeric.hpp"

namespace loadguard::pg {

Datum make_numeric(bool negative, uint64 magnitude, int scale) {
    using namespace numeric_header;
    constexpr int kMostLimbs = 7;
    constexpr int kPowers[] = {1, 10, 100, 1000};

    // Limbs line up with the decimal point, so the last one may hold fewer digits, padded with zeros.
    int16 limbs[kMostLimbs];
    int first = kMostLimbs;
    if (const int partial = scale % kDigitsPerLimb; partial != 0) {
        limbs[--first] = static_cast<int16>(magnitude % kPowers[partial] * kPowers[kDigitsPerLimb - partial]);
        magnitude /= kPowers[partial];
    }
    for (; magnitude > 0; magnitude /= kNumericBase)
        limbs[--first] = static_cast<int16>(magnitude % kNumericBase);
    int end = kMostLimbs;
    while (end > first && limbs[end - 1] == 0) end--;

    const int fraction_limbs = (scale + kDigitsPerLimb - 1) / kDigitsPerLimb;
    const bool is_zero = end == first;
    const int weight = is_zero ? 0 : kMostLimbs - first - fraction_limbs - 1;
    const auto header =
        static_cast<uint16>(kShort | (negative && !is_zero ? kShortNegative : 0) | scale << kShortScaleShift |
                            (weight & (kShortWeightSign | kShortWeightMask)));

    const size_t limb_bytes = (end - first) * sizeof(int16);
    const size_t size = VARHDRSZ + sizeof(header) + limb_bytes;
    auto* result = static_cast<char*>(palloc(size));
    SET_VARSIZE(result, size);
    memcpy(result + VARHDRSZ, &header, sizeof(header));
    memcpy(result + VARHDRSZ + sizeof(header), limbs + first, limb_bytes);
    return PointerGetDatum(result);
}

}  // namespace loadguard::pg
