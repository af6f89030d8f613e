// Locking a target together with the artefacts that must follow a statement on it.
//
// No order of locks is safe: one transaction stages rows and then loads, another reads the target and then
// stages, and a reader of a view locks the view and then the table. So the statement takes all its locks
// before it starts, and never waits for one while it holds another.
#pragma once

#include "catalog/target.hpp"

namespace loadguard {

class DdlLocks {
public:
    explicit DdlLocks(const Target& target) : target_(target) {}

    // Each adds what that kind of statement will alter.
    void for_table_change();
    void for_column_change();
    void for_drop_or_retype();
    void for_new_column(const std::string& name);
    void for_default();

    // In ACCESS EXCLUSIVE mode, until the transaction ends.
    void acquire() const;

private:
    void add(Oid relation);
    void add_partitions();

    const Target& target_;
    std::vector<Oid> relations_;
};

}  // namespace loadguard
