#include "resolve/key_resolver.hpp"

#include "resolve/intake.hpp"
#include "source/stand_in.hpp"

extern "C" {
#include "access/detoast.h"
}

namespace loadguard {
namespace {

bool all_null(const Positions& columns, pg::Row row) {
    return all_of(columns, [&](int column) { return row.nulls[column]; });
}

// Whether the row could be too large for an index or a page.
bool is_large(const TableDesc& desc, pg::Row row) {
    size_t bytes = 0;
    for (int column = 0; column < desc.width(); column++) {
        const int length =
            TupleDescAttr(RelationGetDescr(desc.relation), desc.columns[column].number - 1)->attlen;
        if (!row.nulls[column])
            bytes += length > 0 ? length : pg::call(toast_raw_datum_size, row.values[column]);
    }
    return bytes > BLCKSZ / 4;
}

}  // namespace

pg::SortKeys newest_first(const pg::Fields& fields, const Positions& order) {
    pg::SortKeys keys;
    for (const int column : order) {
        keys.push_back(pg::default_order(column, fields[column]));
        keys.back().ordering = pg::call(get_commutator, keys.back().ordering);
    }
    return keys;
}

KeyResolver::KeyResolver(const Job& job, TableReader& table, Proposal& proposal,
                         const WithheldDeletes& withheld, bool rehearses)
    : job_(job),
      table_(table),
      proposal_(proposal),
      withheld_(withheld),
      rehearses_(rehearses),
      order_(job, proposal.feed.fields(), proposal.feed.order()),
      truncates_(job, proposal.feed, order_, proposal.tombstones),
      overtaking_(job, proposal, order_),
      maker_(job, proposal),
      kept_{pg::KeptRow(pg::describe(proposal.feed.fields())),
            pg::KeptRow(pg::describe(proposal.feed.fields()))} {}

// The source outranks the delete source, which outranks the old rejects.
bool KeyResolver::take(KeyGroup& group, const StoredRow* stored, bool is_filtered) {
    using Kind = Origin::Kind;
    has_applied_ = false;
    taken_ = Kind::Source;
    awaits_delete_ = group.count(Kind::Withheld) > 0;
    overtaking_.begin_key(group);
    if (group.count(Kind::Source) + group.count(Kind::OldKey) > 0) {
        const int64 changes_before = proposal_.changes.size();
        take_events(group, Kind::Source, stored);
        if (proposal_.changes.size() == changes_before) retry_newer_rejects(group, stored);
    } else if (is_filtered) {
        const Event unchanged{stored->row, {Kind::Source}};
        close_rejects(group, unchanged, unchanged);
    } else if (group.count(Kind::DeleteSource) > 0 && group.count(Kind::StillInSource) == 0) {
        take_delete_source(group, stored);
    } else if (group.count(Kind::Implied) > 0 || is_retry_needed(group)) {
        take_events(group, Kind::Retry, stored);
    }
    if (truncates_.latest_new() != nullptr) close_truncated_rejects(group);
    if (stored == nullptr && may_have_stand_in(job_, group.first_row())) note_stand_ins(group);
    overtaking_.end_key(applied_link_);
    awaits_delete_ = false;
    return has_applied_;
}

// A key that the load has also brought is a real one.
void KeyResolver::note_stand_ins(KeyGroup& group) {
    bool has_only_deletes = true;
    group.for_each([&](const Event& event) {
        has_only_deletes = has_only_deletes && event.is_delete() && event.hides == Hides::Nothing;
    });
    if (has_only_deletes) proposal_.tally.stand_ins += group.count(Origin::Kind::Source);
}

// For an event that gives way to a later one. Returns a reason if it is a key change that must stay a reject.
std::optional<Reason> KeyResolver::overtake(const Event& event) {
    if (!overtaking_.has_moved_in() || against_head(event) == Age::Older || !overtaking_.note(event))
        return std::nullopt;
    return withheld_.reason_of_later_event(event.link());
}

void KeyResolver::take(const Event& event, const StoredRow* stored) {
    find_head(event.row, stored, event.arrived_at != kArrivesNow);
    // A key change hides its old key's row, as a newer event does an older one or a truncate.
    const bool hides_truncate = stored != nullptr && is_head_truncated();
    if (event.changes_key() || hides_truncate) {
        proposal_.has_older_events = true;
        note_if_writing_may_fail(event);
    }
    const bool is_rejected =
        hides_truncate || (rehearses_ && event.changes_key()) ? is_bad(event) : is_flawed(event);
    decide(event, resolve_alone(against_head(event), is_rejected));
}

void KeyResolver::take_events(KeyGroup& group, Origin::Kind kind, const StoredRow* stored) {
    if (group.size() == 1) return take(group.at(0), stored);
    group_ = &group;
    taken_ = kind;
    const int64 derived = group.count(Origin::Kind::OldKey) + group.count(Origin::Kind::Implied);
    const int64 events = group.count(kind) + derived;
    const int64 rejected_before = proposal_.rejects.count();
    // A bad one that was filled from a reject must be rejected here, without those values.
    if (events == 1 && !job_.target.has_partial_events()) {
        for_each([&](const Event& event) { take(event, stored); });
    } else {
        find_head(group.first_row(), stored, kind == Origin::Kind::Retry || derived > 0);
        const Override<bool> hiding(has_older_events_, events > 1 && can_older_win());
        resolve<Event>(*this);
        proposal_.has_older_events = proposal_.has_older_events || can_older_win();
    }
    if (events > 1 && job_.full && job_.target.order_by.empty()) {
        proposal_.tally.sharing_key += events;
        proposal_.tally.sharing_key_accepted += events - (proposal_.rejects.count() - rejected_before);
    }
    if ((kind == Origin::Kind::Source || derived > 0 || overtaking_.has_moved_in()) &&
        group.count(Origin::Kind::OpenReject) + group.count(Origin::Kind::Retry) > 0)
        close_overtaken_rejects(group);
}

// A source that is not consumed can bring the same old event with every load, which must not keep a newer
// reject from its retry. A load that has closed one of the key's leaves the others to the next.
void KeyResolver::retry_newer_rejects(KeyGroup& group, const StoredRow* stored) {
    using Kind = Origin::Kind;
    if (group.count(Kind::Retry) == 0 || group.count(Kind::OldKey) + group.count(Kind::Implied) > 0) return;
    OpenRejects& rejects = proposal_.rejects.earlier();
    bool are_open = true;
    group.for_each([&](const Event& event) {
        are_open = are_open && !(event.origin.kind == Kind::Retry && rejects.is_closed(event.origin));
    });
    if (!are_open) return;
    group.for_each([&](const Event& event) {
        if (event.origin.kind == Kind::Retry) rejects.try_again(event.origin);
    });
    take_events(group, Kind::Retry, stored);
}

void KeyResolver::close_overtaken_rejects(KeyGroup& group) {
    std::optional<Event> newest, good;
    for_each([&](const Event& event) {
        if (!newest || is_unplaced(*newest) || against(event, *newest) == Age::Newer) newest = keep(0, event);
        if (can_older_win() && (!good || against(event, *good) == Age::Newer) && !is_bad(event) &&
            !(event.lacks_values() && against_head(event) == Age::Older))
            good = keep(1, event);
    });
    if (newest) close_rejects(group, *newest, can_older_win() ? good : newest);
}

void KeyResolver::close_truncated_rejects(KeyGroup& group) {
    if (group.count(Origin::Kind::OpenReject) + group.count(Origin::Kind::Retry) == 0) return;
    group.for_each([&](const Event& event) {
        if (event.origin.is_reject() && truncates_.is_before_new(event))
            proposal_.rejects.earlier().close(event.origin);
    });
}

void KeyResolver::take_delete_source(KeyGroup& group, const StoredRow* stored) {
    int64 index = 0;
    while (group.at(index).origin.kind != Origin::Kind::DeleteSource) index++;
    const Event absence = keep(0, group.at(index));
    if (stored != nullptr) delete_absent(*stored, absence.origin);
    close_rejects(group, absence, absence);
}

void KeyResolver::delete_absent(const StoredRow& stored, Origin origin) {
    if (const auto change = maker_.make({stored.row, origin, EventKind::Absence}, &stored))
        proposal_.changes.add(*change, &stored);
}

// Where only the start of order_by is stored, a row that ties with the truncate came with an earlier load.
bool KeyResolver::is_head_truncated() {
    const Event* truncate = truncates_.latest_new();
    if (truncate == nullptr) return false;
    const Age age = against_head(*truncate);
    return age == Age::Newer || (age == Age::Tied && !order_.is_stored());
}

bool KeyResolver::is_truncated(const StoredRow& stored) {
    find_head(stored.row, &stored, false);
    return is_head_truncated();
}

bool KeyResolver::truncate(const StoredRow& stored, const Event& truncate) {
    const bool is_older = is_truncated(stored);
    if (against_head(truncate) == Age::Unknown)
        proposal_.rejects.add(truncation_of(stored), unordered(truncate));
    return is_older && maker_.delete_truncated(stored);
}

void KeyResolver::open(KeyGroup& group, const Event&) {
    opened_ = table_.find(group.first_row());
    find_head(group.first_row(), opened_ ? &*opened_ : nullptr,
              group.count(Origin::Kind::Source) < group.size());
    is_head_placed_ = false;
}

Past::Place KeyResolver::place(const Event& event) {
    if (against_head(event) == Age::Older) return {std::nullopt, true};
    if (std::exchange(is_head_placed_, true)) return {};
    if (stored_ == nullptr || is_head_truncated()) return {Event{{}, {}, EventKind::Delete}};
    return {Event{stored_->row, {}}};
}

bool KeyResolver::is_final(const Event& event) {
    if (rehearses_ || against_head(event) == Age::Unknown || is_bad(event)) return false;
    proposal_.has_older_events = true;
    return true;
}

// It is not if all that would be tried again is the absence of a key that the source has by now.
bool KeyResolver::is_retry_needed(KeyGroup& group) const {
    if (group.count(Origin::Kind::Retry) == 0) return false;
    bool is_needed = group.count(Origin::Kind::StillInSource) == 0;
    if (!is_needed)
        group.for_each([&](const Event& event) {
            is_needed =
                is_needed || (event.origin.kind == Origin::Kind::Retry && event.kind != EventKind::Absence);
        });
    return is_needed;
}

// The load has brought or deleted the key. That says nothing about a reject which is newer than what it
// brought. And one that only other rows stood in the way of is a good event, which a bad one does not hide.
void KeyResolver::close_rejects(KeyGroup& group, const Event& brought, const std::optional<Event>& good) {
    OpenRejects& rejects = proposal_.rejects.earlier();
    group.for_each([&](const Event& event) {
        if (!event.origin.is_reject() || event.origin.kind == taken_) return;
        const bool is_other_event = !order_.same_stored_position(event.row, brought.row);
        const bool closes =
            (relates_rows(rejects.reason(event.origin)) && is_other_event) || !supersedes(brought, event)
                ? good && is_overtaken(event, *good)
                : is_overtaken(event, brought);
        closes && !overtake(event) ? rejects.close(event.origin) : rejects.keep_open(event.origin);
    });
}

// A partial event needs the values of the rejects before it, and may be delivered again after a whole one. A
// rejected key change has yet to delete its old key.
bool KeyResolver::supersedes(const Event& reject, const Event& earlier) {
    if (reject.lacks_values()) return false;
    if (!job_.target.has_partial_events() || job_.full) return true;
    return order_.is_stored() ? order_.same_stored_position(reject.row, earlier.row) : !earlier.changes_key();
}

bool KeyResolver::is_overtaken(const Event& reject, const Event& brought) {
    Version version = order_.version_of(brought);
    // A position that cannot be read counts as the least here, so that it closes only rejects like itself.
    version.has_position = (version.has_position || is_unplaced(brought)) && !job_.forgets_positions;
    return order_.against_stored(reject, version, brought.row) != Age::Newer;
}

void KeyResolver::find_head(pg::Row key, const StoredRow* stored, bool needs_arrival) {
    stored_ = stored;
    head_.reset();
    absent_at_.reset();
    may_be_forgotten_ = stored != nullptr;
    if (job_.forgets_positions || job_.purpose == Purpose::Undo) return;
    // What has no position and arrives now is newer than anything stored.
    if (!is_ordered() && !needs_arrival) return;
    Tombstones& tombstones = proposal_.tombstones;
    if (stored != nullptr) {
        head_ = {{EventKind::Upsert, is_ordered(),
                  needs_arrival ? tombstones.arrival_of(stored->row) : DT_NOBEGIN},
                 stored->row};
        if (!is_ordered()) forget_position_of_head();
        return;
    }
    if (needs_arrival) absent_at_ = tombstones.absent_at(key);
    if (const std::optional<Event> deleted = tombstones.find(key))
        head_ = {{deleted->kind, !all_null(order_.stored_columns(), deleted->row), deleted->arrived_at},
                 deleted->row};
}

bool KeyResolver::forget_position_of_head() {
    if (!std::exchange(may_be_forgotten_, false)) return false;
    const std::optional<Event> mark = proposal_.tombstones.find(stored_->row);
    if (!mark || mark->is_delete() ||
        age_in_time(mark->arrived_at, proposal_.tombstones.arrival_of(stored_->row)) != Age::Newer)
        return false;
    head_ = {{EventKind::Upsert, false, mark->arrived_at}, stored_->row};
    return true;
}

Age KeyResolver::against_head(const Event& event) {
    // A position that cannot be read may yet be corrected to a later one.
    if (is_unplaced(event)) return Age::Newer;
    if (truncates_.is_before_new(event) || truncates_.is_before_remembered(event)) return Age::Older;
    if (absent_at_ && age_of(order_.version_of(event), {EventKind::Absence, false, *absent_at_},
                             std::nullopt) == Age::Older)
        return Age::Older;
    if (!head_) return Age::Newer;
    const Age age = order_.against_stored(event, head_->version, head_->row);
    return age != Age::Newer && forget_position_of_head() ? against_head(event) : age;
}

Event KeyResolver::keep(int slot, const Event& event) {
    kept_[slot].keep(event.row);
    Event kept = event;
    kept.row = kept_[slot].row();
    return kept;
}

void KeyResolver::note_if_writing_may_fail(const Event& event) {
    proposal_.may_fail_to_write =
        proposal_.may_fail_to_write || job_.triggers.before_row || is_large(job_.desc, event.row);
}

std::optional<Violation> KeyResolver::violation_of(const Event& event) {
    if (event.flaw) return event.flaw;
    const std::optional<Change> change = event.is_delete() ? std::nullopt : maker_.make(event, stored_);
    if (!change) return std::nullopt;
    note_if_writing_may_fail(event);
    if (!checker_) pg::in_context(context_, [&] { checker_.emplace(job_, table_, proposal_); });
    return checker_->check_safely(*change, proposal_.changes.row_of(*change, stored_), rehearses_);
}

void KeyResolver::decide(const Event& event, Verdict verdict) {
    switch (verdict) {
        case Verdict::Apply:
        case Verdict::ApplyTied:
            return apply(event, verdict == Verdict::ApplyTied);
        case Verdict::Unchanged:
            if (const std::optional<Reason> reason = overtake(event))
                return reject_filled(event, {*reason, "the key changes, and its next version is rejected"});
            return proposal_.count_unchanged(event.origin);
        case Verdict::Stale:
            note_stale(event);
            return proposal_.accept_unchanged(event.origin, event.row, !event.is_delete());
        case Verdict::Reject:
        case Verdict::RejectSuperseded:
            return reject(event, verdict == Verdict::RejectSuperseded && !overtake(event));
        case Verdict::Conflict:
            return reject_filled(event, differing_versions(job_, event));
        case Verdict::Unordered:
            return reject_filled(event, unordered(event));
    }
}

// What the load's own truncate hides came in good order.
void KeyResolver::note_stale(const Event& event) {
    if (truncates_.is_before_new(event)) return;
    if (job_.is_staged(event.origin)) proposal_.tally.stale++;
    // Any other reject took part when the later events were folded.
    const bool is_new =
        event.origin.kind == Origin::Kind::Source ||
        (event.origin.kind == Origin::Kind::Retry && proposal_.rejects.earlier().lacked_key(event.origin));
    // Even a whole event may have had values that a later, partial one was to keep.
    const bool needs_folding = event.lacks_values() || (job_.target.has_partial_events() && !job_.full);
    if (event.origin.kind == Origin::Kind::OldKey || (is_new && needs_folding)) proposal_.tally.unfolded++;
}

// The earlier events that it was filled from count as unchanged, and are not kept.
void KeyResolver::reject_filled(Event event, const Violation& violation) {
    keep_filled_values(event);
    proposal_.rejects.add(event, violation);
}

void KeyResolver::reject(const Event& event, bool is_superseded) {
    const std::optional<Violation> violation = violation_of(event);
    // A volatile check may pass the second time.
    proposal_.rejects.add(event, violation ? *violation : differing_versions(job_, event), is_superseded);
}

// A delete that lies at NULL has no position to compare, yet an event at NULL is no newer than it.
bool KeyResolver::shares_position_of_head(const Event& event, bool is_tied) const {
    if (!order_.is_stored() || !head_) return false;
    if (head_->version.has_position) return is_tied;
    return stored_ == nullptr && all_null(order_.stored_columns(), event.row);
}

// A later load that found the row unchanged has left no trace on it, nor has a delete source that listed a
// key with no row.
bool KeyResolver::may_be_overtaken(const Event& event) const {
    const bool leaves_no_trace =
        stored_ != nullptr ? !order_.is_stored() : !job_.target.delete_source.empty();
    return event.origin.kind == Origin::Kind::Retry && leaves_no_trace &&
           event.arrived_at < job_.previous.stamped_at &&
           proposal_.rejects.earlier().lacked_key(event.origin);
}

Hides KeyResolver::hidden_by(const Event& event) const {
    if (event.is_delete()) return Hides::Nothing;
    if (overtaking_.has_moved_in() || (event.changes_key() && !job_.full)) return Hides::OldKey;
    return has_older_events_ ? Hides::OlderEvent : event.hides;
}

// A delete without a position is remembered at that of its row, but not at one that a resync has forgotten.
Event KeyResolver::as_applied(Event event) {
    if (event.kind != EventKind::BareDelete || !head_ || !is_ordered()) return event;
    if (forget_position_of_head() || !head_->version.has_position) event.kind = EventKind::Delete;
    return event;
}

void KeyResolver::apply(const Event& event, bool is_tied) {
    Assert(!event.flaw && against_head(event) != Age::Older);
    has_applied_ = true;
    applied_link_ = event.link();
    if (std::optional<Change> change = maker_.make(as_applied(event), stored_)) {
        change->hides = hidden_by(event);
        if (shares_position_of_head(event, is_tied)) proposal_.tally.tied++;
        if (may_be_overtaken(event)) proposal_.tally.unplaced++;
        return proposal_.changes.add(*change, stored_);
    }
    // A delete that finds no row is remembered all the same, unless it says no more than is known.
    const bool adds_nothing =
        event.kind == EventKind::Absence ||
        (head_ && (!order_.version_of(event).has_position || (is_tied && head_->version.has_position)));
    if (event.is_delete() && !adds_nothing && (is_ordered() || !proposal_.tombstones.find(event.row)))
        proposal_.tombstones.replace(event);
    // The key has come back as it was. With no position to show that, a retried key change would delete it.
    if (!event.is_delete() && awaits_delete_ && !is_ordered())
        proposal_.tombstones.replace({event.row, event.origin, event.kind, event.arrived_at});
    proposal_.accept_unchanged(event.origin, event.row, !event.is_delete());
}

Violation KeyResolver::unordered(const Event& event) const {
    return {Reason::DuplicateKey, format("order_by does not settle whether the text {} is newer than {}",
                                         describe_values(job_.desc, order_.stored_columns(), event.row),
                                         stored_ != nullptr ? "the stored version" : "the key's delete")};
}

}  // namespace loadguard
