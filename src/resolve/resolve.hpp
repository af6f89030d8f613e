// Which of a key's events counts. This is the only place where "is it newer?" is decided. It runs no SQL, and
// needs no server.
#pragma once

#include <optional>

#include "model/version.hpp"

namespace loadguard {

enum class Age : uint8_t { Older, Tied, Newer, Unknown };

// How one version of a key stands to another. Positions decide where both have one; by_position is then their
// comparison, or nothing for texts that do not say. Otherwise the one that first arrived later is the newer.
//
// So what a source brings now is newer than a key's absence, and a retry from before that absence is not.
inline Age age_of(const Version& version, const Version& other, std::optional<int> by_position) {
    if (version.has_position && other.has_position) {
        if (!by_position) return Age::Unknown;
        if (*by_position != 0) return *by_position < 0 ? Age::Older : Age::Newer;
        if (other.kind == EventKind::BareDelete) return Age::Older;
        // The source has not said which is the newer.
        if (version.arrived_at == kArrivesNow) return Age::Tied;
    }
    return version.arrived_at == other.arrived_at  ? Age::Tied
           : version.arrived_at < other.arrived_at ? Age::Older
                                                   : Age::Newer;
}

// For a PSA, whose records and snapshots all have positions.
inline Age age_of_record(std::optional<int> by_position) {
    constexpr Version kRecord{EventKind::Upsert, true, kArrivesNow};
    return age_of(kRecord, kRecord, by_position);
}

inline Age age_in_time(int64_t timestamp, int64_t other) {
    return age_of_record(timestamp < other ? -1 : timestamp > other ? 1 : 0);
}

enum class Verdict : uint8_t {
    Apply,
    // Likewise, though it has the position of the stored version.
    ApplyTied,
    // A copy of another event, or older than the one that is applied.
    Unchanged,
    // Older than the stored row or the remembered delete.
    Stale,
    // Bad by itself.
    Reject,
    // Bad by itself, and older than something else, so that there is nothing to put right.
    RejectSuperseded,
    // It differs from another event, and nothing says which is the newer.
    Conflict,
    // Nothing says whether it is newer than the stored row or the remembered delete.
    Unordered,
};

// The verdict on a key's only event. Whether it breaks a rule of the table is found later, with all the other
// changes.
inline Verdict resolve_alone(Age against_head, bool is_flawed) {
    if (is_flawed) return against_head == Age::Older ? Verdict::RejectSuperseded : Verdict::Reject;
    constexpr Verdict kByAge[] = {Verdict::Stale, Verdict::ApplyTied, Verdict::Apply, Verdict::Unordered};
    return kByAge[static_cast<int>(against_head)];
}

// Gives each of a key's events its verdict, in three passes and constant memory.
//
// Events that are older than the head, which is the stored row or the remembered delete, are stale. Of the
// rest, the winner is the newest that is not bad by itself. It is applied, what is older is unchanged, and
// what is newer is rejected. So the result is the same however the events are cut into batches. Events that
// tie with the winner, or with the newest, must be copies of it, or else all of them conflict.
//
// Where positions are not stored, nothing says whether an older event is stale, so only the newest can win.
// That is not so where events can be partial, as each has values that the later ones need. For the same
// reason the key says whether one rejected event supersedes another.
//
// The key provides:
//   for_each(visit), keep(slot, event), is(event, other)  its events, a lasting copy of one, and identity
//   against_head(event), against(event, other)            their Age, by age_of()
//   is_flawed(event), is_unplaced(event)                  a value, or the position itself, did not convert
//   is_bad(event), supersedes(reject, earlier), same_content(event, other), can_older_win()
//   decide(event, verdict)
template <typename Event, typename Key>
void resolve(Key& key) {
    const auto contends = [&](const Event& event) {
        return !key.is_unplaced(event) && key.against_head(event) != Age::Older;
    };
    const auto beats = [&](const Event& event, const std::optional<Event>& best) {
        return !best || key.against(event, *best) == Age::Newer;
    };
    std::optional<Event> newest, winner;
    key.for_each([&](const Event& event) {
        if (!beats(event, winner) || !contends(event)) return;
        if (beats(event, newest)) newest = key.keep(0, event);
        if (!key.can_older_win() || !(key.is_flawed(event) || key.is_bad(event))) winner = key.keep(1, event);
    });

    // What an event is measured against: the newest if it is newer than the winner, and otherwise the winner.
    // A stale event ties only with a delete that has no position, which may then be a replay too.
    const auto lead_of = [&](const Event& event) -> const std::optional<Event>& {
        return beats(event, winner) ? newest : winner;
    };
    bool conflict_at_newest = false, conflict_at_winner = false;
    key.for_each([&](const Event& event) {
        const std::optional<Event>& lead = lead_of(event);
        if (!lead || key.is(event, *lead) || key.against(event, *lead) == Age::Older ||
            key.is_unplaced(event))
            return;
        if (!key.same_content(event, *lead))
            (beats(event, winner) ? conflict_at_newest : conflict_at_winner) = true;
    });

    const auto rejected = [&](const Event& event) {
        const std::optional<Event>& later = newest && key.supersedes(*newest, event) ? newest : winner;
        return later && key.against(event, *later) == Age::Older ? Verdict::RejectSuperseded
                                                                 : Verdict::Reject;
    };
    const auto verdict_of = [&](const Event& event) {
        const Age against_head = key.against_head(event);
        if (key.is_unplaced(event) || against_head == Age::Older || !newest)
            return resolve_alone(against_head, key.is_flawed(event));
        if (key.is_flawed(event)) return rejected(event);
        const std::optional<Event>& lead = lead_of(event);
        const bool follows_winner = !beats(event, winner);
        if (!lead || key.against(event, *lead) == Age::Older)
            return follows_winner ? Verdict::Unchanged : rejected(event);
        if (follows_winner ? conflict_at_winner : conflict_at_newest) return Verdict::Conflict;
        if (!key.is(event, *lead)) return Verdict::Unchanged;
        return follows_winner ? resolve_alone(against_head, false) : Verdict::Reject;
    };
    key.for_each([&](const Event& event) { key.decide(event, verdict_of(event)); });
}

}  // namespace loadguard
