#include "resolve/event_order.hpp"

namespace loadguard {

EventOrder::EventOrder(const Job& job, const pg::Fields& fields, Positions order)
    : is_psa_(job.target.is_psa),
      columns_(std::move(order)),
      stored_columns_(columns_.begin(), std::find_if(columns_.begin(), columns_.end(),
                                                     [&](int field) { return field >= job.desc.width(); })),
      is_stored_(is_psa_ || (is_stored_in_part() && stored_columns_.size() == job.target.order_by.size())),
      all_(job.target, fields, columns_),
      stored_(job.target, fields, stored_columns_) {}

bool EventOrder::is_unplaced(const Event& event) const {
    return event.flaw && !is_psa_ &&
           any_of(event.origin.is_reject() ? stored_columns_ : columns_,
                  [&](int column) { return event.row.nulls[column]; });
}

Version EventOrder::version_of(const Event& event) const {
    const bool can_have_position = event.kind != EventKind::BareDelete && event.kind != EventKind::Absence &&
                                   event.kind != EventKind::Truncated;
    return {event.kind, can_have_position && !columns_.empty() && !is_unplaced(event), event.arrived_at};
}

Age EventOrder::age_between(const Version& version, pg::Row row, const Version& other, pg::Row other_row,
                            VersionOrder& order) {
    return age_of(version, other,
                  version.has_position && other.has_position ? order.compare(row, other_row) : std::nullopt);
}

}  // namespace loadguard
