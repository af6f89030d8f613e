#include "validate/partition_changes.hpp"

namespace loadguard {

PartitionChanges::PartitionChanges(ChangeSet& changes, TableReader& table)
    : changes_(changes), rows_(changes.rows().description()) {
    changes.for_each_live([&](const Change& change) {
        const Partition* partition = change.is_delete() ? nullptr : table.route(change.row);
        if (partition == nullptr) return;
        const int64 index = rows_.add(change.row);
        const auto [known, is_new] =
            chains_.try_emplace(RelationGetRelid(partition->relation), Chain{index, index});
        if (!is_new) next_.set(std::exchange(known->second.last, index), index);
    });
}

void PartitionChanges::for_each(Oid partition, Callback<void(const Change&)> visit) {
    const auto known = chains_.find(partition);
    if (known == chains_.end()) return;
    for (int64 index = known->second.first;; index = next_.get(index)) {
        pg::check_for_interrupts();
        pg::in_context(row_context_, [&] {
            const Change change = changes_.change_in(rows_.at(index));
            if (changes_.is_live(change.number)) visit(change);
        });
        MemoryContextReset(row_context_);
        if (index == known->second.last) return;
    }
}

}  // namespace loadguard
