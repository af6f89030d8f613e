// Asking for memory before it is needed.
#pragma once

#include "pg/server.hpp"

namespace loadguard::pg {

inline void prefetch(const void* address) {
    __builtin_prefetch(address);
    // Or else GCC takes a function that only prefetches for one with no effect, and drops the call.
    asm volatile("");
}

// A page is filled from its end, so the rows that a scan reads next lie just below this one.
inline void prefetch_next_rows(const HeapTupleData& tuple) {
    constexpr int kDistance = 768;
    const char* ahead = reinterpret_cast<const char*>(tuple.t_data) - kDistance;
    for (uint32 offset = 0; offset < std::min<uint32>(tuple.t_len, kDistance);
         offset += PG_CACHE_LINE_SIZE / 2)
        prefetch(ahead + offset);
}

inline void prefetch_next_rows(const TupleTableSlot* slot) {
    if (TTS_IS_BUFFERTUPLE(slot))
        prefetch_next_rows(*reinterpret_cast<const HeapTupleTableSlot*>(slot)->tuple);
}

}  // namespace loadguard::pg
