// Judges the rules that relate changes to each other: in rounds, in which all losers leave together.
//
// The tables are asked once what each change depends on. After that a round looks only at the rules that
// the last round's losers could set off, so a long chain costs no more than its length.
#pragma once

#include "store/change_set.hpp"

namespace loadguard {

// The loser is rejected in the first round that starts with these conditions all true. kNoChange is no
// condition.
struct Rule {
    int64 loser;
    int64 if_gone[2] = {kNoChange, kNoChange};
    int64 if_live = kNoChange;
};

class Rounds {
public:
    explicit Rounds(ChangeSet& changes);

    // Of the rules that reject a change in one round, the first added gives the reason.
    void add(const Rule& rule, const Violation& violation);

    // Runs until nobody loses. Call it again after striking out more changes.
    void run();

private:
    struct Entry {
        Rule rule;
        // The lists of rules that wait for a change to go, as 2 * rule + condition + 1; 0 ends one.
        int64 next_waiting[2];
    };

    void judge(int64 index);
    void judge_waiting_for(int64 number);
    void write_rejects();

    ChangeSet& changes_;
    pg::PagedArray<Entry> entries_;
    pg::PagedArray<int64> first_waiting_;
    pg::PagedArray<int64> losing_rule_;  // by change; the rule + 1
    pg::PagedArray<int64> round_losers_, unwritten_losers_;
    pg::RowStore violations_;
    int64 rules_judged_ = 0, departures_seen_ = 0;
};

}  // namespace loadguard
