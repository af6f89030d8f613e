#include "resolve/event_sorter.hpp"

#include <numeric>

#include "pg/row_array.hpp"

namespace loadguard {
namespace {

// A flaw is its reason, as a digit, and then its detail.
enum { kFlaw = EventFields::kCount, kCarried, kOwnFields };

TupleDesc describe_events(const pg::Fields& fields) {
    return pg::describe(
        joined(joined(fields, EventFields::fields()), {{"_lg_flaw", TEXTOID}, {"_lg_carried", BYTEAOID}}));
}

}  // namespace

Event KeyGroup::event_in(pg::Row row) const {
    pg::check_for_interrupts();
    const pg::Row own = row.from(width_);
    Event event = EventFields::read(row, own);
    if (!own.nulls[kFlaw]) {
        const std::string flaw = own.as_text(kFlaw);
        event.flaw = {static_cast<Reason>(flaw[0] - '0'), flaw.substr(1)};
    }
    if (!own.nulls[kCarried]) event.carried = ColumnSet::from_datum(own.values[kCarried]);
    return event;
}

void KeyGroup::sort(Callback<bool(const Event&, const Event&)> comes_before) {
    pg::RowArray rows(rest_.description());
    for (int64 index = 0; index < size_; index++) rows.add(row_at(index));
    std::vector<int64> order(size_);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int64 left, int64 right) {
        bool is_before = false;
        step([&] { is_before = comes_before(event_in(rows.at(left)), event_in(rows.at(right))); });
        return is_before;
    });
    rest_.clear();
    for (int64 index = 0; index < size_; index++)
        step([&] { index == 0 ? first_.keep(rows.at(order[0])) : rest_.add(rows.at(order[index])); });
    rows.free();
}

pg::SortKey EventSorter::by_arrival(const pg::Fields& feed_fields) {
    return pg::default_order(count_of(feed_fields) + EventFields::kArrivedAt,
                             EventFields::fields()[EventFields::kArrivedAt]);
}

EventSorter::EventSorter(const pg::Fields& feed_fields, const pg::SortKeys& key,
                         const pg::SortKeys& within_key)
    : width_(count_of(feed_fields)),
      key_order_(key),
      sorter_(describe_events(feed_fields), joined(key, within_key), pg::MemoryUse::Sort),
      row_(pg::Row::allocate(width_ + kOwnFields)) {}

void EventSorter::add(const Event& event) {
    row_.take_all(event.row, width_);
    const pg::Row own = row_.from(width_);
    own.clear(kOwnFields);
    EventFields::write(event, own);
    if (event.flaw)
        own.set_text(kFlaw, format("{}{}", static_cast<int>(event.flaw->reason), event.flaw->detail));
    if (event.carried) own.set(kCarried, event.carried->to_datum());
    sorter_.add(row_);
}

void EventSorter::for_each_key(Callback<void(KeyGroup&)> visit) {
    KeyGroup group(sorter_.description(), width_);
    const auto finish_group = [&] {
        if (group.size_ > 0) visit(group);
        if (group.size_ > 1) group.rest_.clear();
        group.size_ = 0;
        group.counts_ = {};
    };
    sorter_.drain([&](pg::Row row) {
        if (group.size_ > 0 && key_order_.compare(row, group.first_row()) != 0) finish_group();
        group.counts_[static_cast<int>(EventFields::origin_in(row.from(width_)).kind)]++;
        group.size_++ == 0 ? group.first_.keep(row) : group.rest_.add(row);
    });
    finish_group();
}

}  // namespace loadguard
