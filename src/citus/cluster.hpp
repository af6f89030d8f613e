// The coordinator's calls to a target's shards.
//
// They go through Citus as ordinary queries on the notes table, which is co-located with the target. So they
// run on the connections that see the caller's own writes, in its transaction and savepoints, and commit with
// it.
#pragma once

#include "citus/protocol.hpp"
#include "citus/shard_key.hpp"

namespace loadguard {

class Cluster {
public:
    enum class Use : uint8 { Read, Write };

    // The shards will need these tables too, which are co-located or reference tables.
    Cluster(const Target& target, Use use, const std::vector<Oid>& other_tables = {});

    const ShardKey& key() const { return key_; }
    const std::vector<ShardAddress>& shards() const { return shards_; }

    // To write: runs a task on all shards at once. The replies are in the order of shards(). Every copy of a
    // reference table runs it, and one replies.
    Strings ask(Task task, const std::string& arguments);

    template <typename Result, typename Arguments>
    std::vector<Result> ask_all(Task task, const Arguments& arguments) {
        std::vector<Result> results;
        for (const std::string& body : ask(task, pg::encode(arguments)))
            results.push_back(pg::decode<Result>(body));
        return results;
    }

    // To read: runs a task on each shard in turn. It needs no row in the notes table, and so writes nothing.
    void read(Task task, const std::string& arguments, pg::RowStore& rows);

    // Drops the notes of the shards that are addressed by the key of a row, and not by a made-up one.
    void forget_keys();

private:
    Strings take_anchors() const;
    void write_briefs(const std::vector<Oid>& tables);
    void plant_anchors() const;
    pg::Param message_for(Task task, const std::string& arguments);
    void run(pg::Query query, pg::RowCallback visit) const;

    const Target& target_;
    std::string notes_;
    ShardKey key_;
    std::vector<ShardAddress> shards_;
    Strings briefs_;
    Message message_;
};

// Tells Citus that the target is about to be written, which it cannot see in the calls. It then locks a
// reference table, and keeps to one connection a node where a foreign key needs that.
void announce_writes(const Target& target);

}  // namespace loadguard
