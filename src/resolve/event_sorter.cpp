#include "resolve/event_sorter.hpp"

namespace loadguard {
namespace {

enum { kFlaw = EventFields::kCount, kCarried, kOwnFields };

TupleDesc describe_events(const pg::Fields& fields) {
    return pg::describe(
        joined(joined(fields, EventFields::fields()), {{"_lg_flaw", TEXTOID}, {"_lg_carried", BYTEAOID}}));
}

}  // namespace

Event KeyGroup::at(int64 index) {
    pg::check_for_interrupts();
    const pg::Row row = index == 0 ? first_.row() : rest_.at(index - 1);
    const pg::Row own = row.from(width_);
    Event event = EventFields::read(row, own);
    if (!own.nulls[kFlaw]) event.flaw = own.as_text(kFlaw);
    if (!own.nulls[kCarried]) event.carried = ColumnSet::from_datum(own.values[kCarried]);
    return event;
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
    if (event.flaw) own.set_text(kFlaw, *event.flaw);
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
        group.counts_[static_cast<int>(EventFields::read(row, row.from(width_)).origin.kind)]++;
        group.size_++ == 0 ? group.first_.keep(row) : group.rest_.add(row);
    });
    finish_group();
}

}  // namespace loadguard
