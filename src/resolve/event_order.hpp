// age_of() for events, by the fields of a feed that hold their positions.
#pragma once

#include "model/job.hpp"
#include "resolve/resolve.hpp"
#include "resolve/version_order.hpp"

namespace loadguard {

class EventOrder {
public:
    EventOrder(const Job& job, const pg::Fields& fields, Positions order);

    const Positions& columns() const { return columns_; }
    // Those at the start that are columns of the target.
    const Positions& stored_columns() const { return stored_columns_; }
    // Whether at least the first column of order_by is stored; and whether all are.
    bool is_stored_in_part() const { return !stored_columns_.empty(); }
    bool is_stored() const { return is_stored_; }
    // If not, sorting by the columns gives this order.
    bool has_text() const { return all_.has_text(); }

    // Whether its position did not convert.
    bool is_unplaced(const Event& event) const;
    Version version_of(const Event& event) const;

    Age against(const Event& event, const Event& other) {
        return age_between(version_of(event), event.row, version_of(other), other.row, all_);
    }
    // By the stored columns alone.
    Age against_stored(const Event& event, const Version& stored, pg::Row stored_row) {
        return age_between(version_of(event), event.row, stored, stored_row, stored_);
    }
    bool same_stored_position(pg::Row left, pg::Row right) { return stored_.compare(left, right) == 0; }
    // Whether the two have one position, and came with one load.
    bool tie(const Event& event, const Event& other) {
        const Age age = against(event, other);
        return event.arrived_at == other.arrived_at && (age == Age::Tied || age == Age::Unknown);
    }

private:
    static Age age_between(const Version& version, pg::Row row, const Version& other, pg::Row other_row,
                           VersionOrder& order);

    // A PSA rejects a record without a position before it is ordered.
    bool is_psa_;
    Positions columns_, stored_columns_;
    bool is_stored_;
    VersionOrder all_, stored_;
};

}  // namespace loadguard
