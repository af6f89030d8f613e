// The landing is read once. If it is large, a filter drops the plain repeats. The rest is sorted by key and
// time, and merged with each key's stored records, which the index supplies.
#include "resolve/landing.hpp"

#include "resolve/intake.hpp"
#include "resolve/repeat_filter.hpp"
#include "resolve/row_count.hpp"
#include "resolve/timeline.hpp"
#include "store/control_values.hpp"

namespace loadguard {
namespace {

EventKind kind_of(bool is_delete) { return is_delete ? EventKind::Delete : EventKind::Upsert; }

class Landing {
public:
    Landing(const Job& job, TableReader& table, Batch& batch, bool may_filter);

    bool run();

private:
    // A record of the batch in hand, unless it has been rejected.
    struct Arrival {
        pg::Row row;
        bool is_delete;
        RepeatFilter::Probe probe;
    };

    void read_open_rejects();
    void take_batch();
    std::optional<Arrival> admit(int index);
    std::optional<Violation> check(pg::Row row, const ColumnSet& given, bool& is_delete, bool is_retry) const;
    std::optional<Violation> read_indicator(pg::Row row, int column, bool& is_delete) const;
    void read_retry(Event retry);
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
    Datum now_;
    Datum change_mark_ = pg::text_datum("C"), delete_mark_ = pg::text_datum("D");
    Positions required_;
    EventSorter events_;
    Timeline timeline_;
    std::optional<RepeatFilter> filter_;
    bool filtering_ = false;
    // By address: stored records of the keys that the landing has.
    pg::PagedBits reached_;
    // A reject of each key that has open ones, and that a snapshot lacks.
    pg::RowStore only_rejected_;
};

Landing::Landing(const Job& job, TableReader& table, Batch& batch, bool may_filter)
    : job_(job),
      psa_(batch.psa),
      table_(table),
      batch_(batch),
      feed_(batch.feed),
      now_(inscription_time(job, psa_, job.instant)),
      required_(psa_.key),
      events_(feed_.fields(), table.key().prefix(count_of(psa_.key)).sort_keys(),
              psa_.sort_keys(batch.position)),
      timeline_(job, table, batch),
      only_rejected_(job.desc.fields()) {
    append(required_, feed_.order());
    required_.push_back(psa_.timestamp);
    // The order of text is checked among all of a key's records, repeats too.
    if (may_filter && !timeline_.orders_by_text() && table.blocks() > 0 &&
        RepeatFilter::suits(job, batch, table.key()))
        filter_.emplace(job, batch);
}

bool Landing::run() {
    Tally& tally = batch_.tally;
    tally.rows_before = known_row_count(table_, job_.previous);
    read_open_rejects();
    if (batch_.has_keyless_reject) filter_.reset();
    const auto on_many = [&] {
        filtering_ = filter_.has_value();
        if (filtering_) filter_->scan(table_, tally.rows_before);
    };
    feed_.read(filter_ ? most_rows_to_probe(tally.rows_before) : 0, on_many, [&] { take_batch(); });
    if (filter_) filter_->close();
    if (filter_ && filtering_ && (filter_->dropped_too_soon() || batch_.has_keyless_reject)) {
        events_.for_each_key([](KeyGroup&) {});
        return false;
    }
    events_.for_each_key([&](KeyGroup& group) {
        // An open reject alone does not keep its key alive.
        const bool is_in_landing = group.size() > group.count(Origin::Kind::OpenReject);
        if (job_.full && !is_in_landing) only_rejected_.add(group.first_row());
        timeline_.merge(group, [&](RowAddress address) {
            if (job_.full && is_in_landing) reached_.set(address);
        });
    });
    if (job_.is_whole_extract(tally.staged)) find_absent();
    return true;
}

void Landing::read_open_rejects() {
    const pg::Row row = pg::Row::allocate(feed_.width());
    batch_.rejects.earlier().read([&](const Event& open) {
        const Event record = widened(open, job_.desc, row);
        if (record.origin.kind == Origin::Kind::Retry) return read_retry(record);
        if (!batch_.supplied.has(psa_.timestamp)) row.set(psa_.timestamp, now_);
        if (reject_if_unidentified(job_, psa_.key, record, batch_.rejects)) return note_keyless_reject();
        if (filter_) filter_->spare(row);
        events_.add(record);
    });
}

void Landing::read_retry(Event retry) {
    batch_.tally.staged++;
    const ColumnSet carried = retry.carried.value_or(ColumnSet());
    // It takes the place in time that it would have had.
    if (!carried.has(psa_.timestamp))
        retry.row.set(
            psa_.timestamp,
            inscription_time(job_, psa_,
                             TIMESTAMP_NOT_FINITE(retry.arrived_at) ? job_.instant : retry.arrived_at));
    bool is_delete = retry.is_delete();
    const std::optional<Violation> violation =
        retry.flaw ? Violation{Reason::Conversion, *retry.flaw} : check(retry.row, carried, is_delete, true);
    retry.kind = kind_of(is_delete);
    violation ? reject(retry, *violation) : events_.add(retry);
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
        if (const RowAddress repeated = filtering_ ? filter_->judge(arrival.probe) : 0) {
            if (job_.full) reached_.set(repeated);
            batch_.tally.unchanged++;
            batch_.accept({Origin::Kind::Source}, arrival.row);
        } else {
            events_.add({arrival.row, batch_.rejects.keep(Origin::Kind::Source, reader.raw(index)),
                         kind_of(arrival.is_delete)});
        }
    }
}

std::optional<Landing::Arrival> Landing::admit(int index) {
    SourceReader& reader = feed_.reader();
    const pg::Row row = reader.values(index);
    const Flaws& flaws = reader.flaws(index);
    batch_.tally.staged++;
    if (!batch_.supplied.has(psa_.timestamp)) row.set(psa_.timestamp, now_);

    bool is_delete = false;
    std::optional<Violation> violation = check(row, batch_.supplied, is_delete, false);
    if (!flaws.empty()) {
        violation = {Reason::Conversion, *flaws_in(flaws, [](int) { return true; })};
        if (hides_identity(job_, flaws)) batch_.tally.extract.hides_identity = true;
    }
    if (violation) {
        reject({row, batch_.rejects.keep(Origin::Kind::Source, reader.raw(index)), kind_of(is_delete)},
               *violation);
        return std::nullopt;
    }
    Extract& extract = batch_.tally.extract;
    extract.snapshot_time = std::max(extract.snapshot_time, row.as_int64(psa_.timestamp));
    if (job_.full && batch_.supplied.has(psa_.timestamp))
        extract.snapshot_start = std::min(extract.snapshot_start, row.as_int64(psa_.timestamp));
    return Arrival{row, is_delete, filtering_ ? filter_->probe(row, is_delete) : RepeatFilter::Probe{}};
}

// Whether the record says which key, when and what. Sets is_delete.
std::optional<Violation> Landing::check(pg::Row row, const ColumnSet& given, bool& is_delete,
                                        bool is_retry) const {
    // A reject has its indicator, if that could be read, in the indicator column. It can be corrected there.
    const int column = is_retry ? psa_.indicator : feed_.flag();
    std::optional<Violation> unknown =
        column != kNoColumn ? read_indicator(row, column, is_delete) : std::nullopt;
    unknown ? row.set_null(psa_.indicator) : row.set(psa_.indicator, is_delete ? delete_mark_ : change_mark_);
    if (auto missing = missing_value(job_.desc, required_, row, "column")) return missing;
    if (given.has(psa_.record_id) && row.nulls[psa_.record_id])
        return missing_value(job_.desc, {psa_.record_id}, row, "column");
    return unknown;
}

std::optional<Violation> Landing::read_indicator(pg::Row row, int column, bool& is_delete) const {
    const std::string& name =
        job_.target.delete_flag.empty() ? job_.desc.columns[psa_.indicator].name : job_.target.delete_flag;
    const std::string_view text = row.nulls[column] ? "" : trim(pg::call(pg::bytes_of, row.values[column]));
    is_delete = text == "D" || text == "d" || (feed_.flag_is_boolean() && text == "true");
    if (is_delete || feed_.flag_is_boolean() || (text.size() == 1 && strchr("CIUcur", text[0]) != nullptr))
        return std::nullopt;
    if (row.nulls[column]) return Violation{Reason::Existence, format("column \"{}\" is NULL", name)};
    return Violation{
        Reason::Conversion,
        conversion_detail(name, std::string(text), "is none of the indicators C, I, U, c, u, r, D and d")};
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
    batch_.tally.extract.met_later_record = timeline_.met_later_record();
    Extract whole = batch_.tally.extract;
    whole.add(job_.elsewhere);
    const bool has_own_time = batch_.supplied.has(psa_.timestamp) && whole.snapshot_time != DT_NOBEGIN;
    const TimestampTz at = has_own_time ? whole.snapshot_time : DatumGetTimestampTz(now_);
    const bool is_wholly_old = has_own_time && at < job_.previous.progress.snapshot_start;
    const bool is_old = whole.met_later_record || is_wholly_old;
    // The newer snapshot has closed such rejects already, as their retry could make a key live that has gone.
    if (is_wholly_old) batch_.rejects.supersede_keyless();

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
        if (!is_old || age_in_time(at, stored.as_int64(psa_.timestamp)) != Age::Older)
            timeline_.append_delete(stored, at);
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

bool compare_landing(const Job& job, TableReader& table, Batch& batch, bool may_filter) {
    return Landing(job, table, batch, may_filter).run();
}

}  // namespace loadguard
