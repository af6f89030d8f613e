// What the log still says of a target's successful loads. Purging may have taken the oldest.
#pragma once

#include <map>
#include <set>

#include "pg/query.hpp"

namespace loadguard {

// A chain is a load, which is its root, and the undos of that load and of one another.
class OldLog {
public:
    struct Load {
        TimestampTz stamped_at;
        std::optional<int64> undoes;
        bool read_whole_extract;
    };

    explicit OldLog(int64 target_id);

    // nullptr if the log lacks it.
    const Load* find(int64 load_id) const;
    // The undos of each chain that has any, oldest first, by its root.
    const std::map<int64, std::vector<int64>>& chains() const { return chains_; }
    const std::vector<int64>& undos_of_chain(int64 root) const;
    // Only those that name this very load.
    const std::vector<int64>& undos_of(int64 load_id) const;
    // Whether it is in a chain whose root has been taken back, and stays so.
    bool is_undone(int64 load_id) const { return undone_.count(load_id) > 0; }
    // The loads that some undo names, for a query.
    Strings loads_ever_undone() const;

private:
    std::map<int64, Load> loads_;
    std::map<int64, std::vector<int64>> chains_, undos_;
    std::set<int64> undone_;
};

}  // namespace loadguard
