// Turning a table's uniqueness and foreign-key constraints into rules about the proposed changes.
#pragma once

#include "validate/handovers.hpp"
#include "validate/partition_changes.hpp"
#include "validate/rounds.hpp"
#include "validate/row_checker.hpp"

namespace loadguard {

struct RuleContext {
    const Job& job;
    TableReader& table;
    const RowChecker& checker;
    ChangeSet& changes;
    Rounds& rounds;
    // Only where many partitions have constraints of their own.
    PartitionChanges* by_partition;

    // Whether an upsert could give these columns a value that they did not have, and it is known what.
    bool sets(const Change& change, const Positions& columns) const {
        if (change.operation == Operation::Insert) return !checker.unknown_in_new_rows().has_any(columns);
        return change.operation == Operation::Update && change.touches(columns);
    }
};

// The index is that of the constraint among the table's uniqueness rules.
void add_uniqueness_rules(const RuleContext& context, const Uniqueness& constraint, int index,
                          Handovers& handovers);

void add_foreign_key_rules(const RuleContext& context);

}  // namespace loadguard
