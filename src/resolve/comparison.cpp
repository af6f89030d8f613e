// The source is read once. The filter drops what is plainly unchanged; the rest is sorted by key, and each
// key is looked up in the target's index and resolved exactly. Target rows that nothing reached are absent.
#include "resolve/comparison.hpp"

#include "resolve/delete_source.hpp"
#include "resolve/first_load.hpp"
#include "resolve/folder.hpp"
#include "resolve/intake.hpp"
#include "resolve/key_resolver.hpp"
#include "resolve/row_count.hpp"
#include "resolve/unchanged_filter.hpp"

namespace loadguard {
namespace {

// Once the source is consumed, nothing tells such an entry of the delete source from a new one.
Error keys_still_listed(const Target& target) {
    return Error(ERRCODE_WARNING, format("{} lists keys that this load brought", target.delete_source))
        .with_hint("Remove them from it, or the next load deletes their rows.");
}

class Comparison {
public:
    Comparison(const Job& job, TableReader& table, Proposal& proposal, FilterState& filter_state,
               const WithheldDeletes& withheld, bool rehearses);

    // False if the filter dropped a row whose key came again, so that the comparison must be made afresh.
    bool run();

private:
    bool scans_whole_target() const {
        return job_.full && !proposal_.unchanged_scope && job_.subset == nullptr;
    }
    // The filter would drop rows that a later or a partial event, or a truncate, needs.
    bool can_drop_rows() const { return !folder_ && !feed_.can_truncate(); }
    bool thresholds_need_row_count() const;
    void read_source();
    void read_into_empty_target();
    bool read_in_place(int64 few);
    void read_rows_at(TableReader& source, const pg::PagedBits& addresses);
    Positions source_columns();
    void take_batch(bool first_time);
    void start_filter();
    void hash_batch(Hash128* hashes);
    bool is_filtered_out(int index, Hash128 hash);
    void note_bare_delete(Event& event) const;
    void add_event(int index);
    void add(Event event, bool may_be_half = false);
    void read_deletes_and_rejects();
    void read_open_rejects(pg::RowStore& absent_keys);
    void resolve_key(KeyGroup& group);
    void truncate_rows(const Event& truncate);
    void find_absent();
    void find_absent_in_scope(Callback<void(RowAddress)> absent);

    const Job& job_;
    TableReader& table_;
    Proposal& proposal_;
    Feed& feed_;
    Tally& tally_;
    FilterState& filter_state_;
    MemoryContext context_ = CurrentMemoryContext;
    Positions key_;
    bool has_nullable_key_;
    EventSorter events_;
    KeyResolver resolver_;
    Truncates& truncates_;
    std::optional<Folder> folder_;
    std::optional<UnchangedFilter> filter_;
    bool source_fits_image_ = false;
    // By address: the target's rows, if it was scanned, and those whose key the load has dealt with.
    pg::PagedBits present_, reached_;
    // Those that a truncate must leave to their key's own events.
    pg::PagedBits settled_;
    bool must_repeat_ = false, has_spared_listed_key_ = false;
};

Comparison::Comparison(const Job& job, TableReader& table, Proposal& proposal, FilterState& filter_state,
                       const WithheldDeletes& withheld, bool rehearses)
    : job_(job),
      table_(table),
      proposal_(proposal),
      feed_(proposal.feed),
      tally_(proposal.tally),
      filter_state_(filter_state),
      key_(table.key().columns()),
      has_nullable_key_(table.key().is_nullable(job.desc)),
      events_(feed_.fields(), table.key().sort_keys(), newest_first(feed_.fields(), feed_.order())),
      resolver_(job, table, proposal, withheld, rehearses),
      truncates_(resolver_.truncates()) {
    if (job.target.has_partial_events()) {
        folder_.emplace(job, Folder::Parts{feed_, table.key(), resolver_.order(), truncates_,
                                           proposal.tombstones, withheld, tally_});
    }
}

bool Comparison::run() {
    if (!scans_whole_target()) tally_.rows_before = known_row_count(table_, job_.previous);
    const bool is_count_rough = !scans_whole_target() && !table_.is_measured();
    proposal_.rejects.earlier().narrow(table_.key());
    read_source();
    proposal_.is_whole_extract = job_.is_whole_extract(tally_.staged);
    if (scans_whole_target() && !filter_ && proposal_.is_whole_extract) start_filter();
    if (scans_whole_target() && !filter_) tally_.rows_before = known_row_count(table_, job_.previous);
    while (filter_ && filter_->begin_round()) {
        feed_.reader().read([&](Callback<void(MinimalTuple)> visit) { filter_->replay(visit); },
                            [&] { take_batch(false); });
    }
    read_deletes_and_rejects();
    truncates_.finish(tally_);
    if (folder_) proposal_.rejects.note_columns_of_extract(folder_->columns_of_extract());
    if (folder_) folder_->fold(resolver_, [&](const Event& event) { events_.add(event); });

    events_.for_each_key([&](KeyGroup& group) { resolve_key(group); });
    if (must_repeat_) return false;
    const bool forgets_its_keys = job_.consumes_source || job_.reads_file || job_.whole_source != nullptr;
    if (has_spared_listed_key_ && forgets_its_keys && !job_.full && !job_.target.delete_source.empty())
        tally_.warnings.push_back(keys_still_listed(job_.target));
    if (const Event* truncate = truncates_.latest_new()) truncate_rows(*truncate);
    if (proposal_.is_whole_extract) find_absent();
    if (is_count_rough && !filter_ && thresholds_need_row_count()) {
        table_.open_all();
        tally_.rows_before = known_row_count(table_, job_.previous);
    }
    tally_.upsert_base = tally_.delete_base = tally_.rows_before;
    return true;
}

// A change that is small enough passes them whatever the table's size.
bool Comparison::thresholds_need_row_count() const {
    const ChangeSet& changes = proposal_.changes;
    return job_.subset != nullptr || changes.size() > job_.target.thresholds.floor ||
           changes.live(Operation::Delete) * 2 > Thresholds::kFewestForMost;
}

void Comparison::read_source() {
    if (FirstLoad::suits(job_, table_, feed_)) return read_into_empty_target();
    // A feed has many versions of a key, each of which would make the filter's work be done again.
    const bool may_filter = can_drop_rows() && (job_.full || feed_.order().empty());
    const int64 few = scans_whole_target() || !may_filter ? 0 : most_rows_to_probe(tally_.rows_before);
    if (may_filter && read_in_place(few)) return;
    const auto on_many = [&] {
        if (may_filter) start_filter();
    };
    feed_.read(few, on_many, [&] { take_batch(true); });
}

// A large plain table is hashed where it lies, and only the rows that the filter does not know are read.
bool Comparison::read_in_place(int64 few) {
    const bool needs_values = proposal_.unchanged_scope || has_nullable_key_;
    if (needs_values || !feed_.is_plain_table()) return false;
    const Key no_key;
    TableReader source(*job_.source, no_key, job_.snapshot);
    if (!pg::takes_fast_path(source.blocks() > kBlocksOfSmallTable) || !feed_.has_more_rows_than(few))
        return false;
    start_filter();
    HashedTable hashed{source, source_columns()};
    // A row of only blanks is no row, even if the target has one like it.
    if (all_of(key_, [&](int column) { return feed_.reader().is_text(hashed.column_of[column]); }))
        hashed.never_blank = key_.front();
    pg::PagedBits unknown;
    const int64 unchanged = filter_->judge_all(hashed, unknown);
    tally_.staged += unchanged;
    tally_.unchanged += unchanged;
    read_rows_at(source, unknown);
    source.close();
    return true;
}

void Comparison::read_rows_at(TableReader& source, const pg::PagedBits& addresses) {
    SourceReader& reader = feed_.reader();
    const auto produce = [&](Callback<void(pg::Row)> visit) {
        for (uint64 word = 0; word * 64 < source.end(); word++) {
            for (uint64 bits = addresses.word(word); bits != 0; bits &= bits - 1)
                visit(source.fetch(word * 64 + __builtin_ctzll(bits)).row);
        }
    };
    reader.read_rows(produce, [&] {
        tally_.staged += reader.batch_size();
        for (int index = 0; index < reader.batch_size(); index++) add_event(index);
    });
}

// By column of the target, the one that feeds it untouched.
Positions Comparison::source_columns() {
    Positions source_of(job_.desc.width());
    for (int column = 0; column < job_.desc.width(); column++)
        source_of[column] = feed_.reader().untouched_source_of(column);
    return source_of;
}

// A small source goes the usual way, which uses up no sequence values on rows that are then rejected.
void Comparison::read_into_empty_target() {
    FirstLoad shortcut(job_, table_.key(), proposal_);
    bool is_large = false;
    feed_.read(
        most_rows_to_probe(0), [&] { is_large = true; },
        [&] { is_large ? shortcut.take_batch() : take_batch(true); });
    if (is_large) shortcut.flush();
}

void Comparison::start_filter() {
    pg::in_context(context_, [&] {
        if (!filter_state_.image) {
            Positions tracked;
            for (const int column : feed_.supplied()) {
                if (!contains(job_.target.untracked_columns, job_.desc.columns[column].name))
                    tracked.push_back(column);
            }
            filter_state_.image.emplace(job_.desc, tracked);
        }
        filter_.emplace(table_, *filter_state_.image, filter_state_.distrusted, present_, reached_);
    });
    tally_.rows_before = filter_->target_rows();
    source_fits_image_ = filter_state_.image->fits(feed_.reader().raw_description(), source_columns());
}

void Comparison::take_batch(bool first_time) {
    const bool filters = filter_ && filter_->target_rows() > 0;
    Hash128 hashes[SourceReader::kBatchRows];
    if (filters) hash_batch(hashes);
    for (int index = 0; index < feed_.reader().batch_size(); index++) {
        if (feed_.is_unread(index)) continue;
        if (first_time) tally_.staged++;
        if (!filters || !is_filtered_out(index, hashes[index])) add_event(index);
    }
}

void Comparison::hash_batch(Hash128* hashes) {
    SourceReader& reader = feed_.reader();
    RowImage& image = *filter_state_.image;
    pg::call([&] {
        for (int index = 0; index < reader.batch_size(); index++) {
            const std::optional<Hash128> as_it_lies =
                source_fits_image_ ? image.of_tuple(as_heap_tuple(reader.raw(index))) : std::nullopt;
            hashes[index] = as_it_lies ? *as_it_lies : image.of_row(reader.values(index));
            filter_->prefetch(hashes[index]);
        }
    });
}

bool Comparison::is_filtered_out(int index, Hash128 hash) {
    SourceReader& reader = feed_.reader();
    if (!reader.flaws(index).empty() || (feed_.has_flag() && feed_.reading(index).kind != EventKind::Upsert))
        return false;
    // A stored row may be NULL in a unique key, but no source row may.
    if (has_nullable_key_ && table_.key().has_null(reader.values(index))) return false;
    const UnchangedFilter::Verdict verdict = filter_->judge(hash, reader.raw(index));
    if (verdict != UnchangedFilter::Verdict::Unchanged) return verdict == UnchangedFilter::Verdict::PutOff;
    const bool needs_values = feed_.tracks_watermark() || proposal_.unchanged_scope;
    proposal_.accept_unchanged({Origin::Kind::Source}, needs_values ? reader.values(index) : pg::Row{});
    return true;
}

void Comparison::note_bare_delete(Event& event) const {
    const auto is_null = [&](int column) { return event.row.nulls[column]; };
    if (event.kind == EventKind::Delete && !event.flaw && !feed_.order().empty() &&
        all_of(feed_.order(), is_null))
        event.kind = EventKind::BareDelete;
}

void Comparison::add_event(int index) {
    const Reading& reading = feed_.reading(index);
    if (reading.kind == EventKind::Skip) return skip(feed_, reading.row, tally_);
    Event event = event_of(job_, feed_, reading, tally_);
    proposal_.rejects.earlier().note_key(event.row);
    event.origin = proposal_.rejects.keep(Origin::Kind::Source, feed_.reader().raw(index));
    add(std::move(event), reading.may_be_half);
}

void Comparison::add(Event event, bool may_be_half) {
    const bool is_sign = event.origin.kind == Origin::Kind::OpenReject;
    if (event.kind == EventKind::Skip) return proposal_.count_unchanged(event.origin);
    if (event.kind == EventKind::Truncate) {
        if (!is_sign) truncates_.add(event, proposal_.rejects, tally_);
        return;
    }
    note_bare_delete(event);
    if (reject_if_unidentified(job_, key_, event, proposal_.rejects)) return;
    // The other deletes have no position to be folded at.
    const bool is_folded = folder_ && (!event.is_delete() || event.kind == EventKind::Delete);
    if (!is_folded || is_sign) events_.add(event);
    if (is_folded) folder_->add(std::move(event), may_be_half);
}

void Comparison::read_deletes_and_rejects() {
    pg::RowStore absent_keys(feed_.fields());
    if (job_.delete_source != nullptr)
        read_delete_source(job_, table_.key(), proposal_, events_, absent_keys);
    // The filter has dropped keys unseen, and a truncate concerns them all.
    if (filter_ || !truncates_.all().empty()) proposal_.rejects.earlier().widen();
    // A whole extract closes the open rejects unread, unless some can be newer than it.
    if (!proposal_.is_whole_extract || proposal_.unchanged_scope || !feed_.order_in_target().empty() ||
        folder_)
        read_open_rejects(absent_keys);
    look_up_in_source(job_, table_.key(), feed_, absent_keys, events_);
}

void Comparison::read_open_rejects(pg::RowStore& absent_keys) {
    const pg::Row row = pg::Row::allocate(feed_.width());
    proposal_.rejects.earlier().read([&](const Event& reject) {
        if (job_.is_staged(reject.origin)) tally_.staged++;
        add(widened(reject, job_.desc, row));
        if (reject.origin.kind == Origin::Kind::Retry && reject.kind == EventKind::Absence &&
            !table_.key().has_null(row))
            absent_keys.add(row);
    });
}

void Comparison::resolve_key(KeyGroup& group) {
    if (group.count(Origin::Kind::StillInSource) == group.size()) return;
    const std::optional<StoredRow> stored = table_.find(group.first_row());
    const bool filtered = stored && filter_ && reached_.test(stored->address);
    const bool in_source = group.count(Origin::Kind::Source) > 0;
    if (filtered && in_source) {
        filter_state_.distrusted.add(pg::call([&] { return filter_state_.image->of_row(stored->row); }));
        must_repeat_ = true;
    }
    if (must_repeat_) return;
    if ((in_source || filtered) && group.count(Origin::Kind::DeleteSource) > 0 &&
        group.count(Origin::Kind::StillInSource) == 0)
        has_spared_listed_key_ = true;

    const int64 changes_before = proposal_.changes.size();
    const bool is_applied = resolver_.take(group, stored ? &*stored : nullptr, filtered);
    if (!stored) return;
    const bool is_changed = proposal_.changes.size() > changes_before;
    if (job_.full && (in_source || is_changed)) reached_.set(stored->address);
    if (truncates_.latest_new() == nullptr) return;
    if (is_applied || is_changed) settled_.set(stored->address);
    if (is_changed && proposal_.changes.operation(changes_before) == Operation::Update &&
        resolver_.is_truncated(*stored))
        proposal_.renewals.push({changes_before, stored->address});
}

void Comparison::truncate_rows(const Event& truncate) {
    pg::PagedArray<RowAddress> addresses;
    table_.scan([&](Partition&, RowAddress address) {
        if (!settled_.test(address)) addresses.push(address);
    });
    MemoryContext row_context = pg::new_context();
    for (int64 index = 0; index < addresses.size(); index++) {
        pg::check_for_interrupts();
        pg::in_context(row_context, [&] {
            const RowAddress address = addresses.get(index);
            if (resolver_.truncate(table_.fetch(address), truncate)) reached_.set(address);
        });
        MemoryContextReset(row_context);
    }
}

void Comparison::find_absent() {
    const bool withholds = withholds_deletes(job_, tally_);
    if (withholds) tally_.warnings.push_back(deletes_withheld(job_));
    // A row that a resync spares must still lose its position, which would hold back all that follows.
    if (withholds && (!job_.forgets_positions || feed_.order_in_target().empty())) return;
    MemoryContext row_context = pg::new_context();
    const auto absent = [&](RowAddress address) {
        pg::check_for_interrupts();
        pg::in_context(row_context, [&] {
            const StoredRow stored = table_.fetch(address);
            if (withholds) return proposal_.tombstones.forget_position(stored.row);
            resolver_.delete_absent(stored, {Origin::Kind::Absence});
        });
        MemoryContextReset(row_context);
    };
    if (!scans_whole_target()) return find_absent_in_scope(absent);
    for (uint64 word = 0; word * 64 < table_.end(); word++) {
        for (uint64 bits = present_.word(word) & ~reached_.word(word); bits != 0; bits &= bits - 1) {
            absent(word * 64 + __builtin_ctzll(bits));
        }
    }
}

void Comparison::find_absent_in_scope(Callback<void(RowAddress)> absent) {
    const auto visit = [&](pg::Row row) {
        const RowAddress address = table_.address_of(row.as_oid(0), row.as_tid(1));
        if (!reached_.test(address)) absent(address);
    };
    if (job_.subset != nullptr) return job_.subset->stored.for_each(visit);
    const Scope scope = proposal_.accepted_scope(job_);
    pg::Query in_scope(
        format("SELECT tableoid, ctid FROM {} t WHERE {}", only_sql(job_.desc.id), scope.condition()));
    in_scope.with("scopes", scope.values()).under(job_.snapshot).for_each(visit);
}

}  // namespace

bool compare(const Job& job, TableReader& table, Proposal& proposal, FilterState& filter_state,
             const WithheldDeletes& withheld, bool rehearses) {
    // A source that gives other rows each time it is read could go on repeating keys for ever.
    if (filter_state.comparisons++ == 2) filter_state.distrusted.add_all();
    return Comparison(job, table, proposal, filter_state, withheld, rehearses).run();
}

bool delete_unrenewed_rows(const Job& job, TableReader& table, Proposal& proposal) {
    ChangeSet& changes = proposal.changes;
    const int64 size_before = changes.size();
    if (proposal.renewals.size() == 0) return false;
    ChangeMaker maker(job, proposal);
    MemoryContext row_context = pg::new_context();
    for (int64 index = 0; index < proposal.renewals.size(); index++) {
        const Renewal renewal = proposal.renewals.get(index);
        if (renewal.change == kNoChange || changes.is_live(renewal.change)) continue;
        proposal.renewals.set(index, {kNoChange, renewal.address});
        pg::in_context(row_context, [&] { maker.delete_truncated(table.fetch(renewal.address)); });
        MemoryContextReset(row_context);
    }
    return changes.size() > size_before;
}

}  // namespace loadguard
