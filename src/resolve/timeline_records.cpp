// Makes the records that a Timeline has decided to append: their control columns, checks and counts.
#include "resolve/timeline.hpp"
#include "source/stand_in.hpp"
#include "store/control_values.hpp"

namespace loadguard {

bool Timeline::append_record(const Event& record) {
    ColumnSet given = record.carried ? *record.carried : batch_.supplied;
    row_.take_all(record.row, batch_.feed.width());
    if (record.is_delete() && record.takes_earlier_values()) take_last_values(record.partial->cells, given);
    const bool goes_between = row_.nulls[psa_.record_id] && next_stored_ && batch_.retries_by_sequence &&
                              next_stored_->values[psa_.timestamp] == row_.values[psa_.timestamp];
    if (goes_between && !take_id_before(*next_stored_)) {
        reject_duplicate(record, "has no record id free between the stored records around it");
        return false;
    }
    derive(given);
    if (!take_identity()) {
        reject_duplicate(record, "has the timestamp and record id of a stored record");
        return false;
    }
    if (record.carried) batch_.written.add_all(given);
    for (const int column : {psa_.timestamp, psa_.record_id, psa_.indicator, psa_.checksum})
        given.add(column);
    if (!row_.nulls[psa_.audit_trail]) given.add(psa_.audit_trail);
    std::optional<Violation> violation = checker_.check_safely(row_, &given);
    if (!violation && !table_.key().fits_index(job_.desc, row_)) {
        violation = {Reason::Check,
                     format("key {} is too large for an index", describe_values(job_.desc, psa_.key, row_))};
    }
    if (violation) {
        reject(record, *violation);
        return false;
    }
    if (is_late(record)) batch_.tally.late++;
    if (record.is_delete() && !has_previous_ && may_have_stand_in(job_, record.row)) batch_.tally.stand_ins++;
    add_to_batch(record.is_delete(), has_previous_ && !previous_is_delete_);
    batch_.accept(record.origin, record.row);
    remember(row_, record.is_delete());
    note_latest({previous_.row(), record.origin, record.kind, record.arrived_at});
    return true;
}

// A delete may have been filled from a rejected event, whose bad values must not get it rejected too.
void Timeline::take_last_values(const Cells& cells, const ColumnSet& given) {
    for (int column = 0; column < cells.size(); column++) {
        if (!is_left_out(cells[column]) || !given.has(column)) continue;
        has_previous_ ? row_.take(column, previous_.row(), column) : row_.set_null(column);
    }
}

bool Timeline::take_identity() {
    const Column& id = job_.desc.columns[psa_.record_id];
    if (job_.purpose != Purpose::RetryRejects || !can_count(id)) return true;
    return identities_.emplace(row_.as_int64(psa_.timestamp), counter_value(id, row_.values[psa_.record_id]))
        .second;
}

bool Timeline::is_late(const Event& record) {
    if (record.origin.kind == Origin::Kind::Tombstone) return false;
    if (next_stored_ || (batch_.newest && batch_.newest->is_before_earlier(row_, batch_.position[0])))
        return true;
    // Without positions, it is late if any load has come since its own.
    return !job_.previous.progress.newest_record &&
           age_in_time(record.arrived_at, job_.previous.stamped_at.value_or(DT_NOBEGIN)) == Age::Older;
}

// The load that rejected a record left a gap for it in the ids, if it could read the record's place.
bool Timeline::take_id_before(pg::Row later) {
    const Column& column = job_.desc.columns[psa_.record_id];
    const auto id_of = [&](pg::Row stored) { return counter_value(column, stored.values[psa_.record_id]); };
    const bool follows =
        has_previous_ && previous_.row().values[psa_.timestamp] == later.values[psa_.timestamp];
    const int64 id = follows ? id_of(previous_.row()) + 1 : id_of(later) > 1 ? 1 : id_of(later) - 1;
    row_.set(psa_.record_id, counter_datum(column, id));
    return id < id_of(later);
}

void Timeline::derive(const ColumnSet& given) {
    const std::vector<Column>& columns = job_.desc.columns;
    row_.set_int64(psa_.inserted_at, job_.instant);
    row_.set_int64(psa_.load_id, job_.load_id);
    if (row_.nulls[psa_.record_id]) {
        row_.set(psa_.record_id,
                 counter_datum(columns[psa_.record_id], ++last_record_id_[row_.as_int64(psa_.timestamp)]));
    }
    if (!given.has(psa_.checksum)) {
        const auto checksum = checksum_datum(columns[psa_.checksum], content_.checksum_of(row_));
        checksum ? row_.set(psa_.checksum, *checksum) : row_.set_null(psa_.checksum);
    }
    const Column& audit_trail = columns[psa_.audit_trail];
    if (!given.has(psa_.audit_trail) && audit_trail.not_null && can_count(audit_trail)) {
        row_.set(psa_.audit_trail, counter_datum(audit_trail, job_.load_id));
        batch_.written.add(psa_.audit_trail);
    }
}

void Timeline::add_to_batch(bool is_delete, bool was_live) {
    const pg::Row own = row_.from(batch_.feed.width());
    own.set(0, BoolGetDatum(!was_live));
    own.set(1, BoolGetDatum(is_delete));
    batch_.appended.add(row_);
    (is_delete ? batch_.tally.deleted : was_live ? batch_.tally.updated : batch_.tally.inserted)++;
}

void Timeline::append_delete(pg::Row latest, TimestampTz at) {
    last_record_id_.clear();
    append_absence(latest, at);
}

void Timeline::append_absence(pg::Row latest, TimestampTz at) {
    row_.clear(batch_.feed.width());
    row_.take_all(latest, job_.desc.width());
    // It must come after the key's latest record, even if the snapshot's own timestamps do not.
    if (at > latest.as_int64(psa_.timestamp)) {
        row_.set_int64(psa_.timestamp, at);
    } else if (const Column& id = job_.desc.columns[psa_.record_id]; can_count(id)) {
        int64& last = last_record_id_[latest.as_int64(psa_.timestamp)];
        last = std::max(last, counter_value(id, latest.values[psa_.record_id]));
    } else {
        row_.set_int64(psa_.timestamp, latest.as_int64(psa_.timestamp) + 1);
    }
    if (can_count(job_.desc.columns[psa_.record_id])) row_.set_null(psa_.record_id);
    row_.set_text(psa_.indicator, "D");
    derive(ColumnSet({psa_.checksum, psa_.audit_trail}));
    for (const int column : psa_.tracked) {
        if (!row_.nulls[column] && !checker_.unknown_in_new_rows().has(column)) batch_.written.add(column);
    }
    if (!job_.target.payload_column.empty()) fill_own_columns();
    add_to_batch(true, true);
}

// The insert names them, and would copy the last record's.
void Timeline::fill_own_columns() {
    if (!not_own_) {
        const Positions own = batch_.own.positions();
        not_own_.emplace();
        for (int column = 0; column < job_.desc.width(); column++) {
            if (!contains(own, column)) not_own_->add(column);
        }
    }
    checker_.fill(row_, &*not_own_);
}

}  // namespace loadguard
