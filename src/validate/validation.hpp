// Rejecting the changes that the target's constraints would refuse, and ordering those that remain.
#pragma once

#include "store/statement.hpp"
#include "validate/change_checker.hpp"
#include "validate/rules.hpp"

namespace loadguard {

class Validation {
public:
    Validation(const Job& job, TableReader& table, Proposal& proposal);

    // Takes in the consequences of changes that were struck out since the last time.
    void judge_rules();
    // Adds every live change, in an order that the constraints allow.
    void fill(Statement& statement);

private:
    void check_single_rows();

    void narrow_scope();
    void reject_cycles();
    bool can_detour() const;

    const Job& job_;
    TableReader& table_;
    Proposal& proposal_;
    ChangeSet& changes_;
    ChangeChecker checker_;
    std::vector<Uniqueness> constraints_;
    Rounds rounds_;
    Handovers handovers_;
    std::optional<UpdateOrder> order_;
};

}  // namespace loadguard
