// Reading several relations as of one moment.
//
// A snapshot alone does not give that. TRUNCATE and table rewrites leave a table that an older snapshot sees
// as empty, and a query finds partitions, names and view definitions as they are now. So a Moment locks first
// and takes its snapshot afterwards. Locking first is not possible for a table that only a function reads,
// nor above READ COMMITTED, where the snapshot is the transaction's; and no reader's lock keeps a partition
// from being attached. In those cases it compares the relation's catalog rows as the snapshot sees them with
// the current ones, and raises 40001 if they differ.
#pragma once

#include <map>
#include <set>

#include "pg/error.hpp"

extern "C" {
#include "nodes/plannodes.h"
}

namespace loadguard::pg {

class Moment {
public:
    // Locks the relations in ACCESS SHARE mode, with their partitions, their inheritance children and all
    // that views among them name. Those that do not exist are skipped.
    //
    // Whatever else turns out to be read is added to `also_read`. Given the same list, a second try locks
    // those first too.
    explicit Moment(const std::vector<Oid>& relations, std::vector<Oid>* also_read = nullptr);
    ~Moment();
    Moment(const Moment&) = delete;
    Moment& operator=(const Moment&) = delete;

    // The first call fixes the moment. From then on, for as long as this object lives, a statement that runs
    // under the snapshot raises 40001 rather than misread a relation. The snapshot is valid until the
    // enclosing with_scratch() ends.
    Snapshot snapshot();
    // Raises that error again if a user's function has caught it. Call when all has been read.
    void verify() const;

    // For the server's hooks: a statement holds its locks and is about to run, or some locks have been let
    // go.
    void check_statement(const PlannedStmt* statement, Snapshot snapshot);
    void forget_checks() { checked_.clear(); }

private:
    enum class Locked : uint8 { Alone, WithChildren, Childless };

    void lock(Oid relation, bool with_children);
    void lock_partitions(Oid table);
    bool lock_children_seen_by(Snapshot snapshot);
    void require_unchanged(Oid relation, Snapshot snapshot);

    std::map<Oid, Locked> locked_;
    std::set<Oid> checked_;
    std::vector<Oid>* also_read_;
    Snapshot snapshot_ = nullptr;
    // A copy of its fixed part, by which a statement's snapshot is recognized.
    SnapshotData identity_{};
    std::optional<Error> failure_;
};

// The table, and the partitions and inheritance children that have been its own ever since the snapshot.
std::vector<Oid> tables_since(Oid table, Snapshot snapshot);

// For a statement that keeps to tables_since() by itself, and so is not upset by a new partition.
void without_moment_checks(Action action);

// The same view of other transactions, with all that this one has done by now. It borrows from the original.
SnapshotData with_own_writes(Snapshot snapshot);

}  // namespace loadguard::pg
