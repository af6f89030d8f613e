// A load that has ended: its log entry, and the rows that it wrote or held.
#pragma once

#include "catalog/held.hpp"
#include "commands/inserted_rows.hpp"
#include "load/request.hpp"

namespace loadguard {

// The registered table, locked against DDL. Throws unless the caller may read all of it.
Target readable_target(Oid relation);

// Takes no lock. Throws if the log lacks the load, or its table is no longer registered.
Oid table_of_load(int64 load_id, Snapshot snapshot = nullptr);

struct PastLoad {
    // Throws as table_of_load() and readable_target() do.
    explicit PastLoad(int64 load_id, Snapshot snapshot = nullptr);

    bool is_held() const { return status == "aborted" || status == "dry_run"; }
    int64 changes() const { return counts.inserted + counts.updated + counts.deleted; }
    // "load 7 of public.orders".
    std::string label() const { return format("load {} of {}", id, target.name); }
    // Those of the given columns that the table had then, without row_*.
    Strings known_columns(const TableDesc& desc, const Strings& names) const;
    InsertedRows inserted_rows() const;

    Target target;
    // They differ for an approve that a check has stopped. All else is then of the load that holds its
    // change.
    int64 named_id, id;
    std::string status, action, mode;
    Counts counts;
    TimestampTz ended_at = 0, stamped_at = 0;
    // Only the bookmark, the watermark and the generation. 0.1.0 did not log what a load left.
    Progress before;
    std::optional<Progress> after;
    // Whether purging has removed a reject or a tombstone that it closed.
    bool is_purged = false;
};

// Waits for any load of the same table. Another may follow, so check again once the driver has the turn.
PastLoad load_to_steer(int64 load_id);

Error refusal(const std::string& message, const std::string& hint);

// A load of the same table, with the thresholds waived.
Request steered_request(const PastLoad& load, Purpose purpose, Steering& steering);

// Throws if the load's change is no longer held, or no longer whole.
HeldChange require_held(const PastLoad& load, Identity identity, Snapshot snapshot);
// Likewise for its rejects, which only approve needs.
void require_held_rejects(const PastLoad& load, const HeldChange& held, Snapshot snapshot);

// Throws if the load updated rows under another key, as only the key pairs an old version with its new one.
void require_same_key(const PastLoad& load);

// Whether purge may have taken versions that the load wrote or ended.
bool may_be_purged(const PastLoad& load);

}  // namespace loadguard
