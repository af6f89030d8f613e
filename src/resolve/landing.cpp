// The landing is read once. If it is large, a filter drops the plain repeats. The rest is sorted by key and
// time, and merged with each key's stored records, which the index supplies.
#include "resolve/landing.hpp"

#include "resolve/folder.hpp"
#include "resolve/intake.hpp"
#include "resolve/record_past.hpp"
#include "resolve/repeat_filter.hpp"
#include "resolve/row_count.hpp"
#include "resolve/timeline.hpp"
#include "store/control_values.hpp"

namespace loadguard {
namespace {

EventKind meaning_of_indicator(std::string_view text) {
    if (text == "D" || text == "d") return EventKind::Delete;
    return text.size() == 1 && strchr("CIUciur", text[0]) != nullptr ? EventKind::Upsert
                                                                     : EventKind::UnknownFlag;
}

Event last_to_arrive(KeyGroup& group) {
    std::pair<TimestampTz, int64> last{DT_NOBEGIN, 0};
    int64 index = 0;
    group.for_each([&](const Event& event) { last = std::max(last, {event.arrived_at, index++}); });
    return group.at(last.second);
}

class Landing {
public:
    Landing(const Job& job, TableReader& table, Batch& batch, const WithheldDeletes& withheld,
            bool may_filter);

    bool run();

private:
    // A record of the batch in hand that the filter is to judge.
    struct Arrival {
        pg::Row row;
        EventKind kind;
        Probe probe;
    };

    void read_landing_and_rejects();
    void read_open_rejects();
    void read_retry(Event retry);
    void take_batch();
    std::optional<Arrival> admit(int index);
    bool check(Event& record, const ColumnSet& given) const;
    void add(Event record, bool is_placed, bool may_be_half = false);
    void take(const Event& record);
    void fold();
    // The next snapshot closes such a reject.
    void note_keyless_reject() { batch_.has_keyless_reject = !job_.full; }
    void reject(const Event& record, const Violation& violation);
    void find_absent();
    void remember_absent(const Scope* scope, TimestampTz at);

    const Job& job_;
    const PsaDesc& psa_;
    TableReader& table_;
    Batch& batch_;
    Feed& feed_;
    MemoryContext context_ = CurrentMemoryContext;
    Datum now_;
    Datum change_mark_ = pg::text_datum("C"), delete_mark_ = pg::text_datum("D");
    Key key_;
    Positions required_;
    EventSorter events_;
    Timeline timeline_;
    EventOrder order_;
    Truncates truncates_;
    std::optional<Folder> folder_;
    std::optional<RepeatFilter> filter_;
    bool filtering_ = false;
    // By address: stored records of the keys that the landing has.
    pg::PagedBits reached_;
    // Of each key that a snapshot lacks, the open reject that came last, and so has the key's scope.
    pg::RowStore only_rejected_;
};

Landing::Landing(const Job& job, TableReader& table, Batch& batch, const WithheldDeletes& withheld,
                 bool may_filter)
    : job_(job),
      psa_(batch.psa),
      table_(table),
      batch_(batch),
      feed_(batch.feed),
      now_(inscription_time(job, psa_, job.instant)),
      key_(table.key().prefix(count_of(psa_.key))),
      required_(psa_.key),
      events_(feed_.fields(), key_.sort_keys(), psa_.sort_keys(batch.position)),
      timeline_(job, table, batch),
      order_(job, feed_.fields(), batch.position),
      truncates_(job, feed_, order_, batch.tombstones),
      only_rejected_(job.desc.fields()) {
    append(required_, feed_.order());
    required_.push_back(psa_.timestamp);
    // A retry may turn out to be a truncate.
    if (job.target.has_partial_events() || feed_.can_truncate() || truncates_.remembers_one() ||
        (job.source == nullptr && !job.target.operations.empty())) {
        folder_.emplace(job, Folder::Parts{feed_, key_, order_, truncates_, batch.tombstones, withheld,
                                           batch.tally, &batch.own});
        return;
    }
    // The order of text is checked among all of a key's records, repeats too.
    if (may_filter && !timeline_.orders_by_text() && table.known_blocks() > 0 &&
        RepeatFilter::suits(job, batch, table.key()))
        filter_.emplace(job, batch);
}

bool Landing::run() {
    Tally& tally = batch_.tally;
    tally.rows_before = known_row_count(table_, job_.previous);
    read_landing_and_rejects();
    if (filter_) filter_->close();
    if (filter_ && filtering_ && (filter_->dropped_too_soon() || batch_.has_keyless_reject)) {
        events_.for_each_key([](KeyGroup&) {});
        return false;
    }
    if (folder_) fold();
    events_.for_each_key([&](KeyGroup& group) {
        // An open reject alone does not keep its key alive.
        const bool is_in_landing = group.size() > group.count(Origin::Kind::OpenReject);
        if (job_.full && !is_in_landing) only_rejected_.add(last_to_arrive(group).row);
        timeline_.merge(group, [&](RowAddress address) {
            if (job_.full && is_in_landing) reached_.set(address);
        });
    });
    if (job_.is_whole_extract(tally.staged)) find_absent();
    return !timeline_.lacks_defaults();
}

// The filter needs all the open rejects first. A small landing needs only those of its keys, and so goes
// first.
void Landing::read_landing_and_rejects() {
    OpenRejects& rejects = batch_.rejects.earlier();
    bool awaits_rejects = !truncates_.remembers_one() && rejects.narrow(key_);
    const auto read_all_rejects = [&] {
        awaits_rejects = false;
        rejects.widen();
        pg::in_context(context_, [&] { read_open_rejects(); });
        if (batch_.has_keyless_reject) filter_.reset();
    };
    if (!awaits_rejects) read_all_rejects();
    const int64 stored = batch_.tally.rows_before;
    const auto on_many = [&] {
        if (filter_ && awaits_rejects) read_all_rejects();
        filtering_ = filter_.has_value();
        if (filtering_) filter_->scan(table_, stored);
    };
    feed_.read(filter_ ? most_rows_to_probe(stored) : 0, on_many, [&] { take_batch(); });
    if (!truncates_.all().empty()) rejects.widen();
    if (awaits_rejects) read_open_rejects();
}

void Landing::read_open_rejects() {
    const pg::Row row = pg::Row::allocate(feed_.width());
    batch_.rejects.earlier().read([&](const Event& open) {
        const Event record = widened(open, job_.desc, row);
        const bool is_retry = record.origin.kind == Origin::Kind::Retry;
        // It takes the place in time that it would have had.
        if (row.nulls[psa_.timestamp] && !(record.carried && record.carried->has(psa_.timestamp))) {
            const TimestampTz at = TIMESTAMP_NOT_FINITE(record.arrived_at) ? job_.instant : record.arrived_at;
            if (is_retry || !batch_.supplied.has(psa_.timestamp))
                row.set(psa_.timestamp, inscription_time(job_, psa_, at));
        }
        if (is_retry) return read_retry(record);
        if (record.kind == EventKind::Truncate || record.kind == EventKind::Skip) return;
        if (reject_if_unidentified(job_, psa_.key, record, batch_.rejects)) return note_keyless_reject();
        if (record.partial && folder_ && !missing_value(job_.desc, required_, row, "column"))
            folder_->add(record);
        if (!batch_.supplied.has(psa_.timestamp)) row.set(psa_.timestamp, now_);
        if (filter_) filter_->spare(row);
        events_.add(record);
    });
}

// A reject has its indicator, if that could be read, in the indicator column. It can be corrected there.
void Landing::read_retry(Event retry) {
    batch_.tally.staged++;
    if (retry.kind == EventKind::Skip) return void(batch_.tally.unchanged++);
    if (retry.kind == EventKind::Upsert || retry.is_delete()) {
        const std::optional<std::string> indicator = retry.row.optional_text(psa_.indicator);
        retry.kind = meaning_of_indicator(trim(indicator.value_or("")));
        if (retry.kind == EventKind::UnknownFlag && !retry.flaw)
            retry.flaw =
                Operations(job_.target).problem_with(job_.desc.columns[psa_.indicator].name, indicator);
    }
    const bool is_placed = check(retry, retry.carried.value_or(ColumnSet()));
    add(std::move(retry), is_placed);
}

void Landing::take_batch() {
    SourceReader& reader = feed_.reader();
    std::optional<Arrival> arrivals[SourceReader::kBatchRows];
    for (int index = 0; index < reader.batch_size(); index++) {
        if (!feed_.is_unread(index)) arrivals[index] = admit(index);
    }
    for (int index = 0; index < reader.batch_size(); index++) {
        if (!arrivals[index]) continue;
        const Arrival& arrival = *arrivals[index];
        if (const RowAddress repeated = filter_->judge(arrival.probe)) {
            if (job_.full) reached_.set(repeated);
            batch_.tally.unchanged++;
            batch_.accept({Origin::Kind::Source}, arrival.row);
        } else {
            events_.add(
                {arrival.row, batch_.rejects.keep(Origin::Kind::Source, reader.raw(index)), arrival.kind});
        }
    }
}

// Nothing if the record has been dealt with.
std::optional<Landing::Arrival> Landing::admit(int index) {
    const Reading& reading = feed_.reading(index);
    const pg::Row row = reading.row;
    batch_.tally.staged++;
    if (reading.kind == EventKind::Skip) {
        skip(feed_, row, batch_.tally);
        return std::nullopt;
    }
    if (!batch_.supplied.has(psa_.timestamp)) row.set(psa_.timestamp, now_);
    Event record = event_of(job_, feed_, reading, batch_.tally);
    const bool is_placed = check(record, batch_.supplied);
    if (!record.flaw) {
        Extract& extract = batch_.tally.extract;
        extract.snapshot_time = std::max(extract.snapshot_time, row.as_int64(psa_.timestamp));
        if (job_.full && batch_.supplied.has(psa_.timestamp))
            extract.snapshot_start = std::min(extract.snapshot_start, row.as_int64(psa_.timestamp));
        if (filtering_) return Arrival{row, record.kind, filter_->probe(row, record.is_delete())};
    }
    batch_.rejects.earlier().note_key(row);
    record.origin = batch_.rejects.keep(Origin::Kind::Source, feed_.reader().raw(index));
    add(std::move(record), is_placed, reading.may_be_half);
    return std::nullopt;
}

// Sets the indicator. Returns whether the record says which key and when, and gives it a flaw if not.
bool Landing::check(Event& record, const ColumnSet& given) const {
    const pg::Row row = record.row;
    row.set_null(psa_.indicator);
    if (record.kind == EventKind::Upsert || record.is_delete()) {
        row.set(psa_.indicator, record.is_delete() ? delete_mark_ : change_mark_);
        if (record.partial) record.partial->cells.set(psa_.indicator, Cell::Given);
    }
    std::optional<Violation> missing = missing_value(job_.desc, required_, row, "column");
    if (!missing && given.has(psa_.record_id))
        missing = missing_value(job_.desc, {psa_.record_id}, row, "column");
    if (missing && !record.flaw && record.kind != EventKind::Truncate) record.flaw = missing;
    return !missing;
}

void Landing::add(Event record, bool is_placed, bool may_be_half) {
    if (record.kind == EventKind::Truncate) return truncates_.add(record, batch_.rejects, batch_.tally);
    folder_&& is_placed ? folder_->add(std::move(record), may_be_half) : take(record);
}

void Landing::take(const Event& record) { record.flaw ? reject(record, *record.flaw) : events_.add(record); }

void Landing::fold() {
    truncates_.finish(batch_.tally);
    if (truncates_.latest_new() != nullptr) {
        const std::string latest =
            latest_records_sql(psa_, job_.desc.column_list(joined(psa_.key, {psa_.indicator}), "t."));
        pg::Query live(format("SELECT {} FROM ({}) t WHERE {}", job_.desc.column_list(psa_.key), latest,
                              is_live_sql(psa_)));
        const pg::Row key = pg::Row::allocate(job_.desc.width());
        const int64 live_keys = live.under(job_.snapshot).for_each([&](pg::Row stored) {
            for (int part = 0; part < count_of(psa_.key); part++) key.take(psa_.key[part], stored, part);
            folder_->add_key(key);
        });
        if (!job_.full) batch_.tally.delete_base = live_keys;
    }
    batch_.rejects.note_columns_of_extract(folder_->columns_of_extract());
    RecordPast past(job_, table_, batch_);
    folder_->fold(past, [&](const Event& record) {
        if (!record.origin.is_derived()) return take(record);
        Event deleted = record;
        deleted.row.set(psa_.indicator, delete_mark_);
        deleted.partial->cells.set(psa_.indicator, Cell::Given);
        take(deleted);
    });
}

void Landing::reject(const Event& record, const Violation& violation) {
    batch_.rejects.add(record, violation);
    if (missing_value(job_.desc, psa_.key, record.row, "column")) return note_keyless_reject();
    if (filtering_) filter_->spare_from_now(record.row);
    events_.add({record.row, {Origin::Kind::StillInSource}});
}

void Landing::find_absent() {
    const bool withheld = withholds_deletes(job_, batch_.tally);
    if (withheld) batch_.tally.warnings.push_back(deletes_withheld(job_));
    batch_.tally.extract.later_record = timeline_.later_record();
    Extract whole = batch_.tally.extract;
    whole.add(job_.elsewhere);
    const bool has_own_time = batch_.supplied.has(psa_.timestamp) && whole.snapshot_time != DT_NOBEGIN;
    const TimestampTz at = has_own_time ? whole.snapshot_time : DatumGetTimestampTz(now_);
    const bool is_wholly_old = has_own_time && at < job_.previous.progress.snapshot_start;
    // A key that returned with its old timestamp is behind its record in every snapshot, so that alone is no
    // sign.
    const bool is_old = at < whole.later_record || is_wholly_old;
    // The newer snapshot has closed such rejects already, as their retry could make a key live that has gone.
    if (is_old) batch_.rejects.supersede_keyless();

    if (batch_.scope) batch_.scope->share(job_);
    const Scope* scope = batch_.scope ? &*batch_.scope : nullptr;
    Positions needed = scope != nullptr ? scope->columns() : Positions{};
    if (!contains(needed, psa_.indicator)) needed.push_back(psa_.indicator);
    const std::string latest = latest_records_sql(
        psa_, "t.tableoid AS _lg_table, t.ctid AS _lg_tid, " + job_.desc.column_list(needed, "t."));
    pg::Query live(format("SELECT _lg_table, _lg_tid, {} FROM ({}) t WHERE {}",
                          scope != nullptr ? scope->condition() : "true", latest, is_live_sql(psa_)));
    if (scope != nullptr) live.with("scopes", scope->values());
    batch_.tally.upsert_base = live.under(job_.snapshot).for_each([&](pg::Row record) {
        if (!record.as_bool(2)) return;
        batch_.tally.delete_base++;
        const RowAddress address = table_.address_of(record.as_oid(0), record.as_tid(1));
        if (withheld || reached_.test(address)) return;
        const pg::Row stored = table_.fetch(address).row;
        // An old snapshot, replayed, cannot speak for a key that came after it.
        if (is_old && age_in_time(at, stored.as_int64(psa_.timestamp)) == Age::Older) return;
        timeline_.append_delete(stored, at);
        // The newer snapshot had the key, as a repeat that was dropped.
        if (is_wholly_old) batch_.tally.late++;
    });
    if (withheld) return;
    remember_absent(scope, at);
    batch_.speaks_for_all_keys = !is_old;
}

// A key that is not live gets no delete record. But if its reject is retried, it must not be live afterwards.
void Landing::remember_absent(const Scope* scope, TimestampTz at) {
    if (only_rejected_.empty()) return;
    pg::RowStore absent(only_rejected_.description());
    pg::Query in_scope(
        format("SELECT * FROM rejected t WHERE {}", scope != nullptr ? scope->condition() : "true"));
    if (scope != nullptr) in_scope.with("scopes", scope->values());
    in_scope.with("rejected", only_rejected_).into(absent);
    const pg::Row key = pg::Row::allocate(job_.desc.width());
    key.set_int64(psa_.timestamp, at);
    absent.for_each([&](pg::Row reject) {
        for (const int column : psa_.key) key.take(column, reject, column);
        const std::optional<Event> known = batch_.tombstones.find(key);
        if (!known || age_in_time(at, known->row.as_int64(psa_.timestamp)) == Age::Newer)
            batch_.tombstones.replace({key, {Origin::Kind::Absence}, EventKind::Absence});
    });
}

}  // namespace

bool compare_landing(const Job& job, TableReader& table, Batch& batch, const WithheldDeletes& withheld,
                     bool may_filter) {
    return Landing(job, table, batch, withheld, may_filter).run();
}

}  // namespace loadguard
