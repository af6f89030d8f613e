// The job of one shard, made from the coordinator's opening.
#pragma once

#include "citus/borrowed_defaults.hpp"
#include "pg/moment.hpp"

namespace loadguard {

class ShardJob {
public:
    // Locks the shard, and takes the load's snapshot.
    ShardJob(Shard& shard, const Opening& opening);

    Job& job() { return job_; }
    BorrowedDefaults& defaults() { return defaults_; }
    // Empty for a reference table, which has no other shards to tell.
    RejectCensus count_rejects();

private:
    const TableDesc* open_source(const std::optional<ShardSource>& source, std::optional<TableDesc>& desc);
    void adopt_remote_keys(const std::vector<RemoteKey>& keys);
    void fill_in_keys_of_rejects();

    Shard& shard_;
    TableDesc desc_;
    Triggers triggers_;
    TargetState previous_;
    BorrowedDefaults defaults_;
    std::optional<TableDesc> source_, delete_source_, whole_source_;
    std::optional<SharedScope> scope_;
    Job job_;
    std::optional<pg::Moment> moment_;
};

}  // namespace loadguard
