#include "resolve/overtaking.hpp"

namespace loadguard {

Overtaking::Overtaking(const Job& job, Proposal& proposal, EventOrder& order)
    : job_(job), proposal_(proposal), order_(order), last_delete_(pg::describe(proposal.feed.fields())) {}

void Overtaking::begin_key(KeyGroup& group) {
    if (group.size() == 1 || job_.full || !job_.target.can_change_keys()) return;
    change_ = proposal_.changes.size();
    first_entry_ = proposal_.overtaken_key_changes.size();
    std::optional<Event> last_delete;
    group.for_each([&](const Event& event) {
        if (!event.is_delete() || !event.origin.is_record() ||
            (last_delete && order_.against(event, *last_delete) != Age::Newer))
            return;
        last_delete_.keep(event.row);
        last_delete = event;
        last_delete->row = last_delete_.row();
    });
    group.for_each([&](const Event& event) {
        if (!event.changes_key() || (last_delete && order_.against(event, *last_delete) == Age::Older))
            return;
        moves_in_.set(event.link(), 0);
        has_moved_in_ = true;
    });
}

bool Overtaking::note(const Event& event) {
    if (!has_moved_in_ || !event.changes_key() || !moves_in_.find(event.link())) return false;
    proposal_.overtaken_key_changes.push({event.link(), change_});
    return true;
}

// If the key has made no change, there is none to be rejected. And a copy of the applied event is not
// overtaken.
void Overtaking::end_key(int64 applied_link) {
    if (!std::exchange(has_moved_in_, false)) return;
    pg::PagedArray<OvertakenKeyChange>& entries = proposal_.overtaken_key_changes;
    int64 kept = first_entry_;
    for (int64 index = kept; index < entries.size() && change_ < proposal_.changes.size(); index++) {
        const OvertakenKeyChange entry = entries.get(index);
        if (entry.link != applied_link) entries.set(kept++, entry);
    }
    while (entries.size() > kept) entries.pop();
}

}  // namespace loadguard
