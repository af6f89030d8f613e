#include "validate/rounds.hpp"

namespace loadguard {

Rounds::Rounds(ChangeSet& changes)
    : changes_(changes), violations_({{"reason", INT8OID}, {"detail", TEXTOID}}) {}

void Rounds::add(const Rule& rule, const Violation& violation) {
    Entry entry{rule, {0, 0}};
    for (int condition = 0; condition < 2; condition++) {
        const int64 awaited = rule.if_gone[condition];
        if (awaited == kNoChange) continue;
        entry.next_waiting[condition] = first_waiting_.get(awaited);
        first_waiting_.set(awaited, 2 * entries_.size() + condition + 1);
    }
    entries_.push(entry);
    violations_.add({Int64GetDatum(static_cast<int64>(violation.reason)), pg::text_datum(violation.detail)});
}

void Rounds::judge(int64 index) {
    pg::check_for_interrupts();
    const Rule rule = entries_.get(index).rule;
    const auto is_live = [&](int64 number) { return number != kNoChange && changes_.is_live(number); };
    if (!is_live(rule.loser) || any_of(rule.if_gone, is_live) ||
        (rule.if_live != kNoChange && !is_live(rule.if_live)))
        return;

    const int64 earlier = losing_rule_.get(rule.loser);
    if (earlier == 0) round_losers_.push(rule.loser);
    if (earlier == 0 || index + 1 < earlier) losing_rule_.set(rule.loser, index + 1);
}

void Rounds::judge_waiting_for(int64 number) {
    for (int64 link = first_waiting_.get(number); link != 0;) {
        const int64 index = (link - 1) / 2;
        judge(index);
        link = entries_.get(index).next_waiting[(link - 1) % 2];
    }
}

void Rounds::run() {
    if (entries_.empty()) return;
    const pg::PagedArray<int64>& departures = changes_.struck_out();
    while (rules_judged_ < entries_.size() || departures_seen_ < departures.size()) {
        while (rules_judged_ < entries_.size()) judge(rules_judged_++);
        while (departures_seen_ < departures.size()) judge_waiting_for(departures.get(departures_seen_++));
        while (!round_losers_.empty()) {
            const int64 loser = round_losers_.pop();
            changes_.strike_out(loser);
            unwritten_losers_.push(loser);
        }
    }
    if (!unwritten_losers_.empty()) write_rejects();
}

// The violations and the changes can each be read quickly only in their own order.
void Rounds::write_rejects() {
    pg::RowStore by_rule({{"rule", INT8OID}, {"loser", INT8OID}});
    while (!unwritten_losers_.empty()) {
        const int64 loser = unwritten_losers_.pop();
        by_rule.add({Int64GetDatum(losing_rule_.get(loser) - 1), Int64GetDatum(loser)});
    }
    pg::RowStore by_loser({{"loser", INT8OID}, {"reason", INT8OID}, {"detail", TEXTOID}});
    by_rule.drain_by(0, [&](pg::Row lost) {
        const pg::Row violation = violations_.at(lost.as_int64(0));
        by_loser.add({lost.values[1], violation.values[0], violation.values[1]});
    });
    by_loser.drain_by(0, [&](pg::Row lost) {
        changes_.reject(changes_.at(lost.as_int64(0)),
                        {static_cast<Reason>(lost.as_int64(1)), lost.as_text(2)});
    });
}

}  // namespace loadguard
