// The usual engine, driven step by step by the coordinator.
#pragma once

#include "citus/shard_job.hpp"

namespace loadguard {

class ShardLoad {
public:
    ShardLoad(Shard& shard, const Opening& opening);

    // Returns the reply. Throws for a step that is out of order.
    std::string take_step(Task task, const std::string& arguments);

private:
    enum class Stage : uint8 { Unprepared, Ready, Proposed, Validated, Applied, Held };

    std::string dispatch(Task task, const std::string& arguments);
    ConsumedSource source_beside(const std::string& name) const;
    void require_stage(std::initializer_list<Stage> allowed) const;
    Findings prepare(const std::string& encoded);
    void propose(const Pooled& pooled);
    bool would_learn_from(const Discoveries& anywhere);
    void validate();
    void apply();
    void hold(const std::vector<int64>& still_held);
    void close();
    Discoveries discoveries();
    std::string shard_report();

    Shard& shard_;
    ShardJob own_job_;
    Job& job_;
    std::unique_ptr<Engine> engine_;
    std::unique_ptr<Preparation> preparation_;
    Stage stage_;
    RejectCensus rejects_;
    // The scope values of other shards that the proposal rests on.
    Strings told_scope_;
};

}  // namespace loadguard
