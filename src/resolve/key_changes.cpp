#include "resolve/key_changes.hpp"

namespace loadguard {
namespace {

constexpr int64 kRejectedItself = 255;

}  // namespace

std::optional<Reason> WithheldDeletes::reason_of_later_event(int64 link) const {
    const int64 reason = links_.find(link).value_or(kRejectedItself);
    return reason != kRejectedItself ? std::optional(static_cast<Reason>(reason)) : std::nullopt;
}

bool WithheldDeletes::revise(const Job& job, Rejects& rejects, const Proposal* keyed) {
    // Each revision can uncover one more rejected key change in a chain of them.
    constexpr int kMostRevisions = 5;
    if (!job.target.has_partial_events() || revisions_ == kMostRevisions) return false;
    pg::PagedMap rejected;
    bool has_new = false;
    const auto note = [&](int64 link, int64 reason) {
        rejected.set(link, reason);
        has_new = has_new || !has(link) || (reason != kRejectedItself && !reason_of_later_event(link));
    };
    rejects.for_each_key_change([&](int64 link) { note(link, kRejectedItself); });
    for (int64 index = 0; keyed != nullptr && index < keyed->overtaken_key_changes.size(); index++) {
        const OvertakenKeyChange overtaken = keyed->overtaken_key_changes.get(index);
        if (const std::optional<Reason> reason = keyed->changes.reason(overtaken.change))
            note(overtaken.link, static_cast<int64>(*reason));
    }
    if (!has_new && rejected.size() == links_.size()) return false;
    // In the end every delete applies. The rejects have the values that the old rows had.
    links_ = ++revisions_ < kMostRevisions ? std::move(rejected) : pg::PagedMap();
    return true;
}

KeyChanges::KeyChanges(const Job& job, const Feed& feed, const Key& key, Positions order)
    : job_(job),
      layout_(feed.layout()),
      order_(std::move(order)),
      identity_(joined(joined(layout_.old_key, layout_.key), order_)),
      key_order_(key.sort_keys()),
      encoder_(feed.fields()),
      old_(pg::Row::allocate(feed.width())) {}

int64 KeyChanges::link_of(const Positions& fields, pg::Row row) {
    const Hash128 hash = pg::call([&] { return encoder_.hash(fields, row, 0); });
    return static_cast<int64>(hash.low >> 2 | uint64{1} << 62);
}

// It has the event's position, and in a PSA its control columns.
Event KeyChanges::delete_for(const Event& event, Origin::Kind origin) const {
    Cells cells(job_.desc.width(), Cell::Absent);
    for (int column = 0; column < job_.desc.width(); column++) {
        const bool is_kept = contains(layout_.key, column) || contains(order_, column) ||
                             (job_.target.is_psa && is_control_column(job_.desc.columns[column].name));
        if (is_kept && !old_.nulls[column]) cells.set(column, Cell::Given);
        if (!is_kept) old_.set_null(column);
    }
    Event deleted{old_, {origin, event.origin.number}, EventKind::Delete, event.arrived_at};
    deleted.partial = {cells, event.link()};
    return deleted;
}

std::optional<Event> KeyChanges::split(Event& event) {
    const bool has_old_key = !layout_.old_key.empty() &&
                             !any_of(layout_.old_key, [&](int field) { return event.row.nulls[field]; });
    if (!has_old_key || event.kind == EventKind::Unreadable) return std::nullopt;
    old_.take_all(event.row, count_of(layout_.fields));
    for (int part = 0; part < count_of(layout_.key); part++)
        old_.take(layout_.key[part], event.row, layout_.old_key[part]);
    if (key_order_.compare(old_, event.row) == 0) return std::nullopt;
    if (event.is_delete()) return delete_for(event, Origin::Kind::OldKey);

    event.partial->link = link_of(identity_, event.row);
    for (const int column : layout_.key)
        event.partial->old_key.push_back(
            stable_text(old_.values[column], job_.desc.columns[column].base_type));
    return delete_for(event, Origin::Kind::OldKey);
}

std::optional<Event> KeyChanges::split_reject(const Event& reject) {
    if (!reject.changes_key() || reject.partial->old_key.size() != layout_.key.size()) return std::nullopt;
    old_.take_all(reject.row, count_of(layout_.fields));
    // If the key has another type by now, and the text is not of that type, then no row has it.
    const std::optional<Error> error = pg::attempt_on_data([&] {
        for (int part = 0; part < count_of(layout_.key); part++) {
            const int column = layout_.key[part];
            old_.set(column,
                     from_stable_text(reject.partial->old_key[part], job_.desc.columns[column].base_type));
        }
    });
    if (error || key_order_.compare(old_, reject.row) == 0) return std::nullopt;
    return delete_for(reject, Origin::Kind::Implied);
}

void KeyChanges::link_by_position(Event& event) {
    if (!event.is_delete() && !event.partial->cells.has(Cell::Marked)) return;
    const auto is_filled = [&](const Positions& fields) {
        return !fields.empty() && !any_of(fields, [&](int field) { return event.row.nulls[field]; });
    };
    const Positions& position = is_filled(layout_.shared_position) ? layout_.shared_position : layout_.order;
    if (is_filled(position)) event.partial->link = link_of(position, event.row);
}

}  // namespace loadguard
