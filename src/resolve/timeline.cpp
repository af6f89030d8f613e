#include "resolve/timeline.hpp"

#include "store/control_values.hpp"

namespace loadguard {
namespace {

bool is_record(const Event& event) { return event.origin.is_record(); }

// Where the events of this load end, as open rejects of earlier ones may sort after them.
int64 end_of_incoming(KeyGroup& group) {
    int64 end = group.size();
    if (group.count(Origin::Kind::OpenReject) == 0) return end;
    while (end > 0 && group.at(end - 1).origin.kind == Origin::Kind::OpenReject) end--;
    return end;
}

}  // namespace

Timeline::Timeline(const Job& job, TableReader& table, Batch& batch)
    : job_(job),
      psa_(batch.psa),
      table_(table),
      batch_(batch),
      stored_description_(pg::describe(job.desc.fields())),
      stored_keys_(psa_.sort_keys(joined(batch.position, psa_.record_order))),
      position_order_(psa_.sort_keys(batch.position)),
      stored_order_(stored_keys_),
      sequence_order_(job.target, job.desc.fields(), batch.sequence),
      order_check_(job, batch.position),
      content_(job, batch),
      checker_(job.desc, table, batch.written),
      previous_(stored_description_),
      run_start_(pg::describe(batch.feed.fields())),
      dropped_row_(stored_description_),
      new_latest_row_(stored_description_),
      row_(pg::Row::allocate(batch.appended.description()->natts)) {}

// The stored and the incoming records are walked together, oldest first. An incoming one at a stored position
// must equal it. Any other is appended, unless it repeats the record before it.
void Timeline::merge(KeyGroup& group, Callback<void(RowAddress)> reached) {
    order_check_.check(group);
    read_stored(group, reached);
    has_rejects_ = batch_.has_keyless_reject ||
                   group.count(Origin::Kind::OpenReject) + group.count(Origin::Kind::StillInSource) > 0;
    end_of_incoming_ = end_of_incoming(group);
    bool is_first = true;
    int64 records = 0;
    const int64 rejected_before = batch_.rejects.count();
    const int64 unchanged_before = batch_.tally.unchanged;
    for (Run run{0, 0, 0}; run.end < group.size();) {
        run = run_from(group, run.end);
        records += run.records;
        if (run.records < run.end - run.start) group.step([&] { pass_reject(group.at(run.start).row); });
        if (run.records > 0) group.step([&] { is_first = !merge_run(group, run, is_first) && is_first; });
    }
    const bool has_later_records = next_stored_.has_value();
    for (; next_stored_; next_stored_ = stored_ahead_->next())
        remember(*next_stored_, is_delete_record(psa_, *next_stored_));
    if (has_later_records && records > 0)
        later_record_ = std::max(later_record_, previous_.row().as_int64(psa_.timestamp));
    if (has_later_records && previous_is_delete_ && records > 0 && batch_.rejects.count() == rejected_before)
        group.step([&] { revive(group, batch_.tally.unchanged == unchanged_before + records); });

    remember_dropped();
    if (new_latest_) append_dropped(group.first_row());
    if (job_.full && job_.target.order_by.empty() && records > 1) {
        batch_.tally.sharing_key += records;
        batch_.tally.sharing_key_accepted += records - (batch_.rejects.count() - rejected_before);
    }
}

// A key may return to a snapshot with the timestamp that it had before it vanished. Unless the whole snapshot
// is older than that delete, and so a replay, the key is recorded again at the snapshot's time.
void Timeline::revive(KeyGroup& group, bool was_unchanged) {
    if (!job_.full || !batch_.supplied.has(psa_.timestamp)) return;
    int64 last = group.size() - 1;
    while (!is_record(group.at(last))) last--;
    Event record = group.at(last);
    if (record.is_delete()) return;
    const TimestampTz now = std::max(batch_.tally.extract.snapshot_time, job_.elsewhere.snapshot_time);
    const Age against_delete = age_in_time(now, previous_.row().as_int64(psa_.timestamp));
    if (against_delete == Age::Older) {
        // It could be a return all the same, so it must not pass in silence.
        if (was_unchanged && age_in_time(now, job_.previous.progress.snapshot_start) != Age::Older)
            batch_.tally.late++;
        return;
    }
    run_start_.keep(record.row);
    record.row = run_start_.row();
    record.row.set_int64(psa_.timestamp, now);
    if (against_delete == Age::Tied) follow_delete(record.row);
    if (append_record(record) && was_unchanged) batch_.tally.unchanged--;
}

// Moves a record that has the timestamp of the key's latest, a delete, to just after that.
void Timeline::follow_delete(pg::Row record) {
    const Column& id = job_.desc.columns[psa_.record_id];
    if (can_count(id))
        record.set(psa_.record_id,
                   counter_datum(id, counter_value(id, previous_.row().values[psa_.record_id]) + 1));
    if (stored_order_.compare(record, previous_.row()) <= 0)
        record.set_int64(psa_.timestamp, record.as_int64(psa_.timestamp) + 1);
}

// A repeat is dropped because the record before it says the same. A retry may yet come between the two.
void Timeline::remember_dropped() {
    if (!dropped_) return;
    const std::optional<Event> known = batch_.tombstones.find(dropped_->row);
    const bool is_news = !known || (known->kind == EventKind::Absence
                                        ? age_in_time(dropped_->row.as_int64(psa_.timestamp),
                                                      known->row.as_int64(psa_.timestamp)) != Age::Older
                                        : age(dropped_->row, known->row) == Age::Newer);
    if (is_news) batch_.tombstones.replace(*dropped_);
}

// A retried record has become the key's latest. What was dropped after it is no repeat any more.
void Timeline::append_dropped(pg::Row key) {
    std::optional<Event> dropped = batch_.tombstones.find(key);
    if (!dropped) return;
    const pg::Row latest = new_latest_->row;
    if (dropped->kind == EventKind::Absence) {
        const TimestampTz at = dropped->row.as_int64(psa_.timestamp);
        const Age age = age_in_time(at, latest.as_int64(psa_.timestamp));
        // The snapshot that brought the record without its key did not really lack it.
        const bool came_later =
            age == Age::Newer || (age == Age::Tied && dropped->arrived_at > new_latest_->arrived_at);
        if (!previous_is_delete_ && came_later) append_absence(previous_.row(), at);
        return;
    }
    const pg::Row record = pg::Row::allocate(batch_.feed.width());
    record.take_all(dropped->row, job_.desc.width());
    dropped->row = record;
    ColumnSet& carried = dropped->carried.emplace();
    const std::optional<Partial> noted = std::exchange(dropped->partial, std::nullopt);
    for (int column = 0; column < job_.desc.width(); column++) {
        if (!record.nulls[column] ||
            (noted && has_value(noted->cells[column]) && !is_control_column(job_.desc.columns[column].name)))
            carried.add(column);
    }
    if (age(record, latest) != Age::Newer || is_repeat(*dropped) || append_record(*dropped)) return;
    if (std::exchange(has_lost_repeat_, true)) return;
    batch_.tally.warnings.push_back(
        Error(
            ERRCODE_WARNING,
            format("a retried record is now the latest of its key in {}, as a later one breaks a constraint",
                   job_.desc.name))
            .with_hint("That one had been dropped as a repeat. Have the source send the key again."));
}

// Reads backwards from the latest record to the one just before the first incoming. Usually those are the
// same.
void Timeline::read_stored(KeyGroup& group, Callback<void(RowAddress)> reached) {
    has_previous_ = follows_reject_ = false;
    stored_ahead_.reset();
    last_record_id_.clear();
    identities_.clear();
    dropped_.reset();
    new_latest_.reset();
    // A retry has the timestamp of an earlier load, whose records of the key may lie anywhere in the order.
    const bool is_retry = group.count(Origin::Kind::Retry) > 0;
    const pg::Row first = group.first_row();
    const Column& id_column = job_.desc.columns[psa_.record_id];
    const bool derives_ids = !batch_.supplied.has(psa_.record_id) && can_count(id_column);
    const auto visit = [&](const StoredRow& stored) {
        reached(stored.address);
        if (derives_ids && !stored.row.nulls[psa_.record_id]) {
            int64& last = last_record_id_[stored.row.as_int64(psa_.timestamp)];
            const int64 id = counter_value(id_column, stored.row.values[psa_.record_id]);
            last = std::max(last, id);
            if (is_retry) identities_.emplace(stored.row.as_int64(psa_.timestamp), id);
        }
        if (age(stored.row, first) != Age::Older) {
            if (!stored_ahead_)
                stored_ahead_.emplace(stored_description_, stored_keys_, pg::MemoryUse::Store);
            stored_ahead_->add(stored.row);
            return true;
        }
        if (!has_previous_ || stored_order_.compare(stored.row, previous_.row()) > 0)
            remember(stored.row, is_delete_record(psa_, stored.row));
        // A derived id must be new among all the records of its timestamp.
        return derives_ids && (is_retry || stored.row.values[psa_.timestamp] == first.values[psa_.timestamp]);
    };
    table_.walk_back(first, count_of(psa_.key), visit);
    next_stored_ = stored_ahead_ ? stored_ahead_->next() : std::nullopt;
}

void Timeline::remember(pg::Row row, bool is_delete) {
    previous_.keep(row);
    previous_is_delete_ = is_delete;
    has_previous_ = true;
    follows_reject_ = false;
    dropped_.reset();
    new_latest_.reset();
}

void Timeline::note_latest(const Event& record) {
    if (job_.purpose != Purpose::RetryRejects) return;
    new_latest_row_.keep(record.row);
    new_latest_ = {new_latest_row_.row(), record.origin, record.kind, record.arrived_at};
}

// One record stands for all of its run, and another of them may have come after a snapshot that lacked the
// key.
void Timeline::note_last_arrival(KeyGroup& group, const Run& run) {
    for (int64 index = run.start; index < run.end; index++) {
        const Event other = group.at(index);
        if (is_record(other) && other.arrived_at > new_latest_->arrived_at) note_latest(other);
    }
}

void Timeline::pass_stored_before(pg::Row incoming) {
    for (; next_stored_ && age(*next_stored_, incoming) == Age::Older; next_stored_ = stored_ahead_->next()) {
        remember(*next_stored_, is_delete_record(psa_, *next_stored_));
    }
}

// Partial events are filled from rejects too. So the record after one is kept even if it is a repeat, or the
// next load would fill from the reject instead.
void Timeline::pass_reject(pg::Row position) {
    if (!job_.target.has_partial_events() || job_.full) return;
    pass_stored_before(position);
    follows_reject_ = true;
}

Timeline::Run Timeline::run_from(KeyGroup& group, int64 start) {
    Run run{start, start + 1, is_record(group.at(start)) ? 1 : 0};
    if (run.end == group.size()) return run;
    run_start_.keep(group.at(start).row);
    for (; run.end < group.size(); run.end++) {
        const Event next = group.at(run.end);
        if (age(next.row, run_start_.row()) != Age::Tied) break;
        run.records += is_record(next) ? 1 : 0;
    }
    return run;
}

// False if all of its records were rejected.
bool Timeline::merge_run(KeyGroup& group, const Run& run, bool is_first) {
    int64 first_index = run.start;
    Event first = group.at(first_index);
    while (!is_record(first)) first = group.at(++first_index);
    if (run.end - run.start > 1) {
        run_start_.keep(first.row);
        first.row = run_start_.row();
    }
    pass_stored_before(first.row);
    if (next_stored_ && age(*next_stored_, first.row) == Age::Tied) return match_stored(group, run);

    bool all_alike = true;
    for (int64 index = first_index + 1; index < run.end && all_alike; index++) {
        const Event other = group.at(index);
        all_alike = !is_record(other) || content_.same_content(other, first.row, first.is_delete());
    }
    for (int64 index = first_index + (all_alike ? 1 : 0); index < run.end; index++) {
        const Event other = group.at(index);
        if (is_record(other))
            all_alike ? count_unchanged(other)
                      : reject_duplicate(other, "has differing records that nothing orders");
    }
    if (!all_alike || !take(first, is_first, run.end >= end_of_incoming_)) return false;
    if (new_latest_) note_last_arrival(group, run);
    close_rejects(group, run, first);
    return true;
}

bool Timeline::match_stored(KeyGroup& group, const Run& run) {
    std::optional<Event> matched;
    for (int64 index = run.start; index < run.end; index++) {
        const Event record = group.at(index);
        if (!is_record(record)) continue;
        const bool is_stored_delete = is_delete_record(psa_, *next_stored_);
        if ((record.origin.is_derived() && is_stored_delete) ||
            content_.same_content(record, *next_stored_, is_stored_delete) ||
            content_.differs_only_in_added_columns(record, *next_stored_)) {
            count_unchanged(record);
            batch_.accept(record.origin, record.row);
            matched = {*next_stored_, record.origin, record.kind};
        } else {
            reject_duplicate(record, "is stored already, with other content");
        }
    }
    if (matched) close_rejects(group, run, *matched);
    remember(*next_stored_, is_delete_record(psa_, *next_stored_));
    next_stored_ = stored_ahead_->next();
    return matched.has_value();
}

bool Timeline::take(const Event& record, bool is_first, bool is_last) {
    if (has_previous_) order_check_.check(previous_.row(), record.row);
    if (next_stored_) order_check_.check(record.row, *next_stored_);
    // A snapshot with several versions of a key must not record the older ones again when it is rerun.
    const bool seen_before = job_.full && !batch_.has_own_positions && !is_last && is_first &&
                             has_previous_ && !batch_.sequence.empty() &&
                             contains(std::array{Age::Older, Age::Tied},
                                      age_of_record(sequence_order_.compare(record.row, previous_.row())));
    const bool is_compared = is_first || !job_.target.keep_repeats;
    if (seen_before || (is_compared && is_repeat(record))) {
        count_unchanged(record);
        batch_.accept(record.origin, record.row);
        if (new_latest_) note_latest(record);
        if (has_rejects_ && !seen_before) {
            dropped_row_.keep(record.row);
            dropped_ = {dropped_row_.row(), record.origin, record.kind};
            Cells& cells = dropped_->partial.emplace().cells = Cells(job_.desc.width(), Cell::Absent);
            for (const int column : record.carried.value_or(batch_.supplied).positions()) {
                if (column < cells.size()) cells.set(column, Cell::Given);
            }
        }
        return !seen_before;
    }
    // The later records were filled without it.
    if (next_stored_ && record.lacks_values() && record.origin.kind == Origin::Kind::Source) {
        count_unchanged(record);
        batch_.tally.stale++;
        batch_.tally.unfolded++;
        batch_.accept(record.origin, record.row);
        return false;
    }
    if (!is_before_latest_in_snapshot(record)) return append_record(record);
    reject_duplicate(record,
                     "has a stored record that is later by order_by, which a snapshot cannot replace");
    return false;
}

// A snapshot's records come last in time, but the views of a PSA that was registered for deltas follow
// order_by.
bool Timeline::is_before_latest_in_snapshot(const Event& record) {
    return !batch_.has_own_positions && !psa_.is_in_arrival_order() && has_previous_ &&
           age_of_record(sequence_order_.compare(record.row, previous_.row())) == Age::Older;
}

// A reject closes when its own record is accepted: the one at its position, or else one with its content.
void Timeline::close_rejects(KeyGroup& group, const Run& run, const Event& accepted) {
    OpenRejects& rejects = batch_.rejects.earlier();
    for (int64 index = run.start; index < run.end && run.end - run.start > run.records; index++) {
        const Event sign = group.at(index);
        if (sign.origin.kind != Origin::Kind::OpenReject) continue;
        const bool has_identity = batch_.has_own_positions || batch_.position.size() > 1;
        const bool needs_content = !has_identity || rejects.reason(sign.origin) == Reason::DuplicateKey;
        if (!needs_content || content_.is_corrected_by(sign, accepted)) rejects.close(sign.origin);
    }
}

bool Timeline::is_repeat(const Event& record) {
    if (!has_previous_ || follows_reject_) return false;
    return (record.is_delete() && previous_is_delete_) ||
           content_.same_content(record, previous_.row(), previous_is_delete_);
}

void Timeline::reject(const Event& record, const Violation& violation) {
    has_rejects_ = true;
    pass_reject(record.row);
    // A dropped repeat was counted as unchanged by its own load, and is no reject of this one.
    if (record.origin.kind != Origin::Kind::Tombstone) batch_.rejects.add(record, violation);
}

void Timeline::reject_duplicate(const Event& record, const char* problem) {
    const Positions identity = batch_.has_own_positions ? joined(psa_.key, batch_.position) : psa_.key;
    reject(record, {Reason::DuplicateKey,
                    format("{} {}", describe_values(job_.desc, identity, record.row), problem)});
}

}  // namespace loadguard
