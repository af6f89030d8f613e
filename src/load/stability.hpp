// Whether a change is too abnormal to apply.
#pragma once

#include "model/job.hpp"

namespace loadguard {

struct Instability {
    Strings reasons;
    // Whether force => true would let it through.
    bool can_be_forced = true;

    explicit operator bool() const { return !reasons.empty(); }
};

// The reasons quote counts, and never a row's values.
Instability judge_stability(const Job& job, const Tally& of_load, bool is_approved);

}  // namespace loadguard
