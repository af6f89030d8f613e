// Finding the genuine changes of a keyed load.
#pragma once

#include "resolve/distrusted.hpp"
#include "resolve/key_changes.hpp"
#include "resolve/row_image.hpp"
#include "store/proposal.hpp"

namespace loadguard {

// What one comparison leaves for the next of the same load.
struct FilterState {
    std::optional<RowImage> image;
    Distrusted distrusted;
    int comparisons = 0;
};

// False if the filter dropped a row whose key came again. Comparing into a new proposal then gets further.
bool compare(const Job& job, TableReader& table, Proposal& proposal, FilterState& filter_state,
             const WithheldDeletes& withheld, bool rehearses);

// A row from before a truncate goes after all if its update has been rejected. Returns whether any did.
bool delete_unrenewed_rows(const Job& job, TableReader& table, Proposal& proposal);

}  // namespace loadguard
