// A PSA's index and views sort its records by their columns, so text there must sort as it means.
#pragma once

#include "model/job.hpp"
#include "resolve/event_sorter.hpp"
#include "resolve/version_order.hpp"

namespace loadguard {

class OrderCheck {
public:
    OrderCheck(const Job& job, const Positions& position);

    bool is_needed() const { return order_.has_text(); }
    // Throws unless two records of a key sort as they mean.
    void check(pg::Row left, pg::Row right);
    // Likewise for each of a key's incoming records and the next.
    void check(KeyGroup& group);

private:
    const TableDesc& desc_;
    VersionOrder order_;
    pg::KeptRow last_;
};

}  // namespace loadguard
