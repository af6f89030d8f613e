#include "pg/partition_tree.hpp"

#include "pg/fast_paths.hpp"
#include "pg/names.hpp"

extern "C" {
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
}

namespace loadguard::pg {
namespace {

std::map<Oid, std::shared_ptr<PartitionTree>> kept_trees;
uint64 announced_changes = 0, releases_of_locks = 0;

void forget_trees(Datum, Oid changed) {
    announced_changes++;
    for (auto kept = kept_trees.begin(); kept != kept_trees.end();)
        kept = kept->second->is_outdated_by(changed) ? kept_trees.erase(kept) : std::next(kept);
}

void note_end_of_transaction(XactEvent, void*) { releases_of_locks++; }

void note_rollback(SubXactEvent event, SubTransactionId, SubTransactionId, void*) {
    if (event == SUBXACT_EVENT_ABORT_SUB) releases_of_locks++;
}

// Only in a backend that needs it: the server has room for ten such callbacks, and Citus can take six.
void follow_changes() {
    static bool is_following = false;
    if (std::exchange(is_following, true)) return;
    call(CacheRegisterRelcacheCallback, forget_trees, Datum{0});
    call(RegisterXactCallback, note_end_of_transaction, nullptr);
    call(RegisterSubXactCallback, note_rollback, nullptr);
}

// Whether such a partition is still part of the table depends on who asks.
bool is_detaching_partition(Oid table) {
    if (relation_kind(table) != RELKIND_PARTITIONED_TABLE) return false;
    bool found = false;
    call(find_inheritance_children_extended, table, false, NoLock, &found, nullptr);
    return found;
}

}  // namespace

std::shared_ptr<PartitionTree> PartitionTree::of(Oid table, LOCKMODE lock) {
    const bool may_keep = relation_kind(table) == RELKIND_PARTITIONED_TABLE && takes_fast_path(true);
    if (may_keep) {
        follow_changes();
        call(AcceptInvalidationMessages);
    }
    if (const auto kept = kept_trees.find(table); may_keep && kept != kept_trees.end()) {
        std::shared_ptr<PartitionTree> tree = kept->second;
        // Waiting for a lock brings the news of any DDL.
        tree->lock_partitions(lock);
        if (kept_trees.count(table) > 0) return tree;
    }
    const uint64 changes_before = announced_changes;
    auto tree = std::make_shared<PartitionTree>();
    tree->tables_ = oids(call(find_all_inheritors, table, lock, nullptr));
    if (!may_keep || any_of(tree->tables_, is_detaching_partition) || announced_changes != changes_before)
        return tree;
    tree->sorted_tables_ = tree->tables_;
    std::sort(tree->sorted_tables_.begin(), tree->sorted_tables_.end());
    return kept_trees[table] = tree;
}

void PartitionTree::lock_partitions(LOCKMODE lock) {
    if (lock == NoLock || (lock == AccessShareLock && locked_after_ == releases_of_locks)) return;
    call([&] {
        for (size_t i = 1; i < tables_.size(); i++) LockRelationOid(tables_[i], lock);
    });
    if (lock == AccessShareLock) locked_after_ = releases_of_locks;
}

bool PartitionTree::is_outdated_by(Oid changed) const {
    return changed == InvalidOid || std::binary_search(sorted_tables_.begin(), sorted_tables_.end(), changed);
}

std::vector<Oid> partition_tree(Oid table, LOCKMODE lock) { return PartitionTree::of(table, lock)->tables(); }

}  // namespace loadguard::pg
