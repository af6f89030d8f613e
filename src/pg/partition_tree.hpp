// A table and its partitions, with what has been learnt about them.
//
// A load asks the same things of every partition several times, and so would the next. So a backend keeps a
// partitioned table's tree until the server announces a change to any table in it.
#pragma once

#include <map>
#include <memory>

#include "pg/error.hpp"

namespace loadguard::pg {

class PartitionTree {
public:
    // Locks all but the table itself, which the caller has.
    static std::shared_ptr<PartitionTree> of(Oid table, LOCKMODE lock = AccessShareLock);

    // Parents first. Inheritance children count too.
    const std::vector<Oid>& tables() const { return tables_; }

    // What the function returned when this call was first made for this tree. It may depend only on what the
    // relation cache has of these tables, and must not be in a memory context.
    template <typename F>
    auto& learnt(const F& learn) {
        using Fact = decltype(learn());
        static char this_call;
        std::shared_ptr<void>& fact = facts_[&this_call];
        if (!fact) fact = std::make_shared<Fact>(learn());
        return *static_cast<Fact*>(fact.get());
    }

    // For the server's announcement. InvalidOid stands for every relation.
    bool is_outdated_by(Oid changed) const;

private:
    void lock_partitions(LOCKMODE lock);

    std::vector<Oid> tables_, sorted_tables_;
    std::map<const void*, std::shared_ptr<void>> facts_;
    // How often the backend had let go of locks when this last took ACCESS SHARE on them all.
    std::optional<uint64> locked_after_;
};

// Just the tables.
std::vector<Oid> partition_tree(Oid table, LOCKMODE lock);

}  // namespace loadguard::pg
