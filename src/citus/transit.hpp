// Sending rows to the shards, through the target's transit table. They stay there until the load ends.
#pragma once

#include "citus/shard_key.hpp"

namespace loadguard {

class Transit {
public:
    Transit(const Target& target, const ShardKey& key) : target_(target), key_(key) {}

    // The start of a statement that sends rows, each to the shard of its key. FROM comes next.
    std::string insert_sql(const std::string& kind_sql, const std::string& key_sql,
                           const std::string& packed_sql);
    // Sends a packed row, at the latest on flush(). The key is text.
    void send(const std::string& kind, const std::string& key, std::string row);
    void flush();
    bool is_used() const { return is_used_; }

private:
    const Target& target_;
    const ShardKey& key_;
    Strings kinds_, keys_, rows_;
    size_t bytes_ = 0;
    bool is_used_ = false;
};

}  // namespace loadguard
