// What the shards must be told of the tables that a target's foreign keys lead to.
#pragma once

#include "citus/protocol.hpp"
#include "citus/transit.hpp"

namespace loadguard {

class References {
public:
    References(const Job& job, const ShardKey& key);

    // Those whose shards lie beside the target's.
    const std::vector<Oid>& neighbours() const { return neighbours_; }
    void describe(Opening& opening) const;
    // Before the shards judge these deletes and updates. It acts once at most.
    void prepare_for(bool deletes, bool updates, Transit& transit);

private:
    void send_referenced(int index, Transit& transit) const;

    const Job& job_;
    std::vector<Oid> neighbours_;
    std::vector<Target> registered_;
    // A copy of a reference table cannot see the rows on other nodes that reference it.
    std::vector<ForeignKey> remote_keys_;
    bool is_prepared_ = false;
};

}  // namespace loadguard
