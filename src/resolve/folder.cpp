#include "resolve/folder.hpp"

#include "resolve/intake.hpp"

namespace loadguard {
namespace {

// What an upsert that wants another key's values is.
constexpr int64 kOpenReject = 0, kPassedOn = 1;

// For a retry. The last load may have been of a narrower file than the reject's.
bool was_landed(const Job& job, const Column& column) {
    return contains(job.previous.supplied_columns, column.name) ||
           contains(job.previous.named_columns, std::to_string(job.target.column_id(column.name)));
}

// The key, the position and the load's own columns never come from an earlier version.
Positions columns_to_fold(const Job& job, const Feed& feed, const Positions& order) {
    Positions columns;
    for (int position = 0; position < job.desc.width(); position++) {
        const Column& column = job.desc.columns[position];
        if (column.generated || is_row_column(column.name) || contains(feed.layout().key, position) ||
            contains(order, position) || contains(feed.order(), position))
            continue;
        const bool is_landed =
            job.source != nullptr ? contains(feed.supplied(), position) : was_landed(job, column);
        if (!job.target.is_psa || (is_landed && !is_control_column(column.name))) columns.push_back(position);
    }
    return columns;
}

// A source may go on naming the old key, and each such event deletes it again.
int64 count_before_moving_out(KeyGroup& group) {
    int64 count = group.size();
    const auto moves_out = [](const Event& event) {
        return event.is_delete() && event.link() != 0 && event.origin.kind != Origin::Kind::Source;
    };
    while (count > 0 && moves_out(group.at(count - 1))) count--;
    return count;
}

bool is_passed_on(const Event& event) { return event.origin.kind != Origin::Kind::OpenReject; }

Error late_delete(const Job& job) {
    return Error(ERRCODE_WARNING,
                 format("the delete of a key change of {} came after its create, which is still rejected",
                        job.desc.name))
        .with_hint("Call loadguard.retry_rejects, which now has the values that the create lacked.");
}

Error key_was_taken(const Job& job) {
    return Error(ERRCODE_WARNING,
                 format("a key change of {} has replaced a row that still had the new key", job.desc.name))
        .with_hint(
            "If the source's key is DEFERRABLE, and one statement shifted or swapped its values, rows are "
            "lost: "
            "load a full extract with loadguard.resync.");
}

}  // namespace

Folder::Folder(const Job& job, const Parts& parts)
    : job_(job),
      parts_(parts),
      sorter_(new_sorter()),
      key_changes_(job, parts.feed, parts.key, parts.order.columns()),
      row_(job, columns_to_fold(job, parts.feed, parts.order.columns())),
      encoder_(job.desc.fields()),
      supplied_(job.source != nullptr ? parts.feed.supplied() : row_.columns()),
      seen_(job.columns_elsewhere),
      first_of_tie_(pg::describe(parts.feed.fields())),
      filled_(pg::Row::allocate(parts.feed.width())),
      takeovers_(job.desc) {}

std::unique_ptr<EventSorter> Folder::new_sorter() const {
    const pg::Fields& fields = parts_.feed.fields();
    pg::SortKeys oldest_first;
    for (const int column : parts_.order.columns()) {
        oldest_first.push_back(pg::default_order(column, fields[column]));
        oldest_first.back().nulls_first = true;
    }
    oldest_first.push_back(EventSorter::by_arrival(fields));
    return std::make_unique<EventSorter>(fields, parts_.key.sort_keys(), oldest_first);
}

void Folder::add(Event event, bool may_be_half) {
    if (!event.partial) return sorter_->add(event);
    const bool is_reject = event.origin.is_reject();
    const std::optional<Event> old_key =
        is_reject ? key_changes_.split_reject(event) : key_changes_.split(event);
    if (old_key) add_old_key(*old_key);
    if (may_be_half && !old_key) key_changes_.link_by_position(event);

    const Cells& cells = event.partial->cells;
    if (parts_.own != nullptr) parts_.own->note(cells);
    bool needs_old_key = event.changes_key() && !parts_.order.is_stored();
    for (const int column : row_.columns()) {
        needs_old_key = needs_old_key || !has_value(cells[column]);
        if (job_.full && !is_reject && cells[column] != Cell::Absent) seen_.add(column);
    }
    if (event.link() != 0 && needs_old_key && !event.is_delete() && wanted_.find(event.link()) != kPassedOn)
        want(event);
    sorter_->add(event);
}

void Folder::want(const Event& upsert) {
    constexpr int64 kFew = 1000;
    const bool is_new = !wanted_.find(upsert.link());
    wanted_.set(upsert.link(), is_passed_on(upsert) ? kPassedOn : kOpenReject);
    if (is_new) wanted_.size() > kFew ? few_wanted_.clear() : few_wanted_.push_back(upsert.link());
}

// As an OpenReject, the delete hands over the old key's values but is not passed on. That is for a key change
// that is rejected, and for a full extract, which says itself which keys are gone.
void Folder::add_old_key(Event deleted) {
    if (job_.full || parts_.withheld.has(deleted.link())) deleted.origin.kind = Origin::Kind::OpenReject;
    if (job_.full) deleted.arrived_at = job_.instant;
    sorter_->add(deleted);
}

void Folder::add_key(pg::Row key) {
    Event sign = parts_.truncates.all()[parts_.truncates.first_new()];
    filled_.take_all(sign.row, parts_.feed.width());
    for (const int column : parts_.feed.layout().key) filled_.take(column, key, column);
    sorter_->add({filled_, {Origin::Kind::StillInSource}, EventKind::Skip, DT_NOBEGIN});
}

void Folder::fold(Past& past, Outlet outlet) {
    if (parts_.own != nullptr) row_.leave_alone(parts_.own->positions());
    if (!wanted_.empty()) collect_takeovers(past);
    sorter_->for_each_key([&](KeyGroup& group) { fold_key(group, past, outlet); });
    if (has_late_delete_) parts_.tally.warnings.push_back(late_delete(job_));
    if (has_taken_live_key_) parts_.tally.warnings.push_back(key_was_taken(job_));
}

void Folder::collect_takeovers(Past& past) {
    const std::unique_ptr<EventSorter> first = std::exchange(sorter_, new_sorter());
    const Override<bool> collecting(is_collecting_, true);
    first->for_each_key([&](KeyGroup& group) {
        bool hands_over = false;
        group.for_each([&](const Event& event) {
            hands_over = hands_over || (event.is_delete() && wanted_.find(event.link()));
            sorter_->add(event);
        });
        if (!hands_over) return;
        put_in_order(group);
        walk(group, past, [](const Turn&) {});
    });
    if (job_.target.payload_format != "debezium") return;
    parts_.tombstones.for_each_last_values(few_wanted_, [&](const Event& last) {
        if (last.partial && wanted_.find(last.link()))
            takeovers_.add(last.link(), key_changes_.hash_of_key(last.row), {last.row, last.partial->cells});
    });
}

// A keyed table needs only a key's last event, unless that is bad. Passing on the others would sort a copy of
// each large value that they were filled with.
void Folder::fold_key(KeyGroup& group, Past& past, Outlet outlet) {
    put_in_order(group);
    bool may_skip = group.size() > 1 && !job_.target.is_psa && !job_.full;
    // A key change is rejected along with the event that overtakes it.
    if (may_skip && job_.target.can_change_keys())
        group.for_each([&](const Event& event) { may_skip = may_skip && !event.changes_key(); });
    const bool has_source = group.count(Origin::Kind::Source) + group.count(Origin::Kind::OldKey) > 0;
    const auto is_skippable = [&](const Turn& turn) {
        return may_skip && turn.event.origin.is_record() && !turn.event.flaw && !turn.is_behind;
    };
    int64 skipped = 0, staged = 0;
    bool has_final = false, has_skipped_upsert = false;
    walk(group, past, [&](const Turn& turn) {
        const Event& event = turn.event;
        if (!is_skippable(turn)) return outlet(event);
        if (turn.is_last && !has_final && !(has_source && event.origin.is_reject()) && past.is_final(event)) {
            has_final = true;
            Event last = event;
            if (event.is_delete() ? has_skipped_upsert : skipped > 0) last.hides = Hides::OlderEvent;
            return outlet(last);
        }
        skipped++;
        has_skipped_upsert = has_skipped_upsert || !event.is_delete();
        staged += job_.is_staged(event.origin) ? 1 : 0;
    });
    if (has_final) parts_.tally.unchanged += staged;
    if (has_final || skipped == 0) return;
    walk(group, past, [&](const Turn& turn) {
        if (is_skippable(turn)) outlet(turn.event);
    });
}

// Text is sorted by its bytes, but counts by what it means.
void Folder::put_in_order(KeyGroup& group) {
    EventOrder& order = parts_.order;
    if (group.size() == 1 || !order.has_text()) return;
    const auto comes_before = [&](const Event& event, const Event& other) {
        if (order.is_unplaced(event) || order.is_unplaced(other)) return !order.is_unplaced(other);
        return order.against(event, other) == Age::Older;
    };
    std::optional<Event> last;
    bool is_in_order = true;
    group.for_each([&](const Event& event) {
        is_in_order = is_in_order && !(last && comes_before(event, *last));
        first_of_tie_.keep(event.row);
        last = event;
        last->row = first_of_tie_.row();
    });
    if (!is_in_order) group.sort(comes_before);
}

void Folder::walk(KeyGroup& group, Past& past, Visit visit) {
    key_ = group.first_row();
    step_ = 0;
    row_.clear();
    is_delete_withheld_ = has_moved_in_ = false;
    if (is_collecting_) events_before_moving_out_ = count_before_moving_out(group);
    const Event earliest = group.at(0);
    past.open(group, earliest);
    next_truncate_ =
        job_.target.is_psa ? parts_.truncates.first_from(earliest) : parts_.truncates.all().size();
    for (int64 start = 0; start < group.size();)
        group.step([&] { start = walk_tie(group, start, past, visit); });
    group.step([&] { pass_truncates(nullptr, past, visit); });
}

// Takes the events that tie with the one at `start`, and returns where they end.
int64 Folder::walk_tie(KeyGroup& group, int64 start, Past& past, Visit visit) {
    Event first = group.at(start);
    if (first.kind == EventKind::Skip) return start + 1;
    if (start > 0 && start + 1 < group.size()) {
        first_of_tie_.keep(first.row);
        first.row = first_of_tie_.row();
    }
    int64 end = start + 1;
    bool is_in_conflict = false;
    for (; end < group.size(); end++) {
        const Event next = group.at(end);
        if (!parts_.order.tie(next, first)) break;
        is_in_conflict = is_in_conflict || differ(next, first);
    }
    step_++;
    pass_truncates(&first, past, visit);
    const Past::Place place = advance(first, past);
    const bool is_behind = place.is_behind;
    has_taken_live_key_ = has_taken_live_key_ || takes_live_key(first, place);
    // A key has one record at a position. So if that is a truncate's too, the record stands for both.
    const std::vector<Event>& truncates = parts_.truncates.all();
    if (next_truncate_ < truncates.size() && is_passed_on(first) && !first.flaw && !is_in_conflict) {
        for (; next_truncate_ < truncates.size() &&
               parts_.order.against(truncates[next_truncate_], first) != Age::Newer;
             next_truncate_++)
            row_.end(true);
    }
    const bool is_last = end == group.size();
    has_ended_ = is_last || start >= events_before_moving_out_;
    take_turn({std::move(first), is_behind, is_last}, is_in_conflict, past, visit);
    for (int64 index = start + 1; index < end; index++)
        take_turn({group.at(index), is_behind, is_last}, is_in_conflict, past, visit);
    return end;
}

// Only wal2json names an old key in just the event that changed it. A tie with the stored version is a
// replay.
bool Folder::takes_live_key(const Event& event, const Past::Place& place) {
    if (!event.changes_key() || event.origin.kind != Origin::Kind::Source || !row_.is_live() ||
        place.is_behind || job_.full || job_.target.payload_format != "wal2json")
        return false;
    const bool is_comparable = place.version && (job_.target.is_psa || parts_.order.is_stored());
    return !is_comparable || parts_.order.against(*place.version, event) != Age::Tied;
}

bool Folder::differ(const Event& event, const Event& other) {
    if (!event.partial || !other.partial || (event.is_delete() && other.is_delete())) return false;
    if (event.kind != other.kind || event.link() != other.link()) return true;
    return any_of(row_.columns(), [&](int column) {
        return event.partial->cells[column] != other.partial->cells[column] ||
               !encoder_.same_value(column, event.row, other.row);
    });
}

// Takes the stored versions up to the event.
Past::Place Folder::advance(const Event& event, Past& past) {
    Past::Place place = past.place(event);
    if (place.version)
        place.version->is_delete() ? row_.end(past.has_row()) : row_.take_stored(place.version->row);
    return place;
}

// In a PSA, a truncate is a delete record for each key that is live then.
void Folder::pass_truncates(const Event* until, Past& past, Visit visit) {
    const std::vector<Event>& truncates = parts_.truncates.all();
    if (next_truncate_ == truncates.size()) return;
    const size_t end = until != nullptr ? parts_.truncates.first_from(*until) : truncates.size();
    for (bool has_later_record = true; has_later_record && next_truncate_ < end; next_truncate_++) {
        const Event& truncate = truncates[next_truncate_];
        const Past::Place place = advance(truncate, past);
        has_later_record = place.is_behind;
        const bool is_live = std::exchange(is_delete_withheld_, false) || row_.is_live();
        if (!is_live || (place.version && parts_.order.against(*place.version, truncate) == Age::Tied))
            continue;
        filled_.take_all(truncate.row, parts_.feed.width());
        for (const int column : parts_.feed.layout().key) filled_.take(column, key_, column);
        Event deleted{filled_, {Origin::Kind::Implied}, EventKind::Delete, truncate.arrived_at};
        Cells& cells = deleted.partial.emplace().cells = Cells(job_.desc.width(), Cell::Absent);
        for (int column = 0; column < job_.desc.width(); column++) {
            if (!filled_.nulls[column]) cells.set(column, Cell::Given);
        }
        row_.fill(deleted);
        visit({deleted, has_later_record, false});
        row_.end(true);
    }
    next_truncate_ = std::max(next_truncate_, end);
}

void Folder::take_turn(Turn turn, bool is_in_conflict, Past& past, Visit visit) {
    Event& event = turn.event;
    filled_.take_all(std::exchange(event.row, filled_), parts_.feed.width());
    const bool is_in_doubt = is_in_conflict || parts_.order.is_unplaced(event) ||
                             event.kind == EventKind::UnknownFlag || event.kind == EventKind::Unreadable ||
                             (event.partial && event.partial->is_in_doubt);
    if (event.partial) complete_cells(event);

    // What is behind will be stale or a replay, and needs no values. But a PSA gives a retry its place.
    if (!event.flaw && (!turn.is_behind || event.origin.is_reject())) {
        event.flaw = is_in_conflict ? differing_versions(job_, event) : row_.violation_of(event);
    }
    if (is_passed_on(event) && !is_collecting_) {
        if (!event.flaw) row_.fill(event);
        visit(turn);
    } else if (!job_.full && event.is_delete() && event.link() != 0 && !is_collecting_) {
        visit({{event.row, {Origin::Kind::Withheld}}, turn.is_behind, turn.is_last});
    }
    // A keyed table's past is only its latest version, so nothing can be built on what is behind that.
    if (turn.is_behind && !job_.target.is_psa) return;
    if (is_in_doubt) row_.doubt(event);
    if (event.is_delete()) {
        if (event.link() != 0) hand_over(event);
        const bool only_hands_over = job_.full && !is_passed_on(event) && event.link() != 0;
        is_delete_withheld_ = !is_passed_on(event) && (is_delete_withheld_ || row_.is_live());
        if (!is_in_doubt && !only_hands_over) row_.end(past.has_row());
    } else if (!is_in_doubt && (!turn.is_last || next_truncate_ < parts_.truncates.all().size())) {
        const bool takes_over = is_collecting_ && event.link() != 0 && !(job_.full && row_.is_live());
        row_.take(event);
        if (takes_over) row_.await_takeover(event);
    }
}

void Folder::complete_cells(Event& event) {
    Partial& partial = *event.partial;
    partial.step = parts_.order.is_stored() ? 0 : step_;
    if (event.is_delete() || partial.is_whole) return;
    has_moved_in_ = has_moved_in_ || (event.changes_key() && event.origin.kind == Origin::Kind::Source);
    for (const int column : row_.columns()) {
        // An extract has whole rows, so a key that only some of its payloads have is NULL in the others.
        if (event.origin.kind == Origin::Kind::Source && partial.cells[column] == Cell::Absent &&
            seen_.has(column))
            partial.cells.set(column, Cell::Given);
        partial.lacks_values =
            partial.lacks_values || (is_left_out(partial.cells[column]) && supplied_.has(column));
    }
    // An extract may go on naming a row's old key long after another row has taken it.
    if (event.link() != 0 && !is_collecting_ && !(job_.full && row_.is_live())) take_over(event);
}

void Folder::take_over(Event& event) {
    const std::optional<LastValues> last = takeovers_.find(event.link());
    if (!last) return;
    // A reject keeps no position that is not stored. So its step must put a retry's delete after the old
    // key's events, and if that key came back in this load, a retry must not delete it.
    if (!parts_.order.is_stored() && event.origin.kind == Origin::Kind::Source) {
        event.partial->step = step_ = std::max(step_, last->last_step);
        if (last->last_step == 0) event.partial->old_key.clear();
    }
    Cells& cells = event.partial->cells;
    for (const int column : row_.columns()) {
        if (last->cells[column] == Cell::Absent ||
            !(is_left_out(cells[column]) || cells[column] == Cell::Doubtful))
            continue;
        event.row.take(column, last->row, column);
        cells.set(column, last->cells[column] == Cell::Given ? Cell::Inherited : last->cells[column]);
    }
}

void Folder::hand_over(const Event& deleted) {
    const std::optional<int64> wanted = wanted_.find(deleted.link());
    if (is_collecting_) {
        LastValues values = row_.last_values();
        values.last_step = has_ended_ && !has_moved_in_ ? step_ : 0;
        if (wanted && (row_.is_live() || deleted.origin.is_derived()))
            takeovers_.add(deleted.link(), key_changes_.hash_of_key(key_), values);
    } else if (deleted.origin.kind == Origin::Kind::Source && row_.is_live() && wanted != kPassedOn) {
        has_late_delete_ = has_late_delete_ || wanted == kOpenReject;
        remember_last_values(deleted);
    }
}

// Nothing says whether a Debezium delete is half of a key change. Its create has another key, so it can
// travel by another partition and come any number of loads later.
void Folder::remember_last_values(const Event& deleted) {
    const LastValues values = row_.last_values();
    const auto can_be_unavailable = [&](int column) {
        return !values.row.nulls[column] && pg::call(get_typlen, job_.desc.columns[column].base_type) == -1;
    };
    if (!any_of(row_.columns(), can_be_unavailable)) return;
    for (const int column : row_.columns()) deleted.row.take(column, values.row, column);
    Event last{deleted.row, deleted.origin, EventKind::LastValues};
    last.partial = {values.cells, deleted.link()};
    parts_.tombstones.replace(last);
}

}  // namespace loadguard
