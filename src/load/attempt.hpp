// The steps of a load, and the decisions between them: stage, check, then apply or hold.
#pragma once

#include "load/holding.hpp"
#include "load/stability.hpp"

namespace loadguard {

// One attempt at a load, inside a subtransaction.
class Attempt {
public:
    Attempt(const Request& request, LogEntry& entry, bool excludes_writers)
        : request_(request), entry_(entry), excludes_writers_(excludes_writers) {}

    void run();
    bool excludes_writers() const { return excludes_writers_; }
    // Whether it has ended as it should, and throws only to take back the columns that it added.
    bool is_withdrawn() const { return is_withdrawn_; }
    const std::optional<WithdrawnLoad>& to_repeat() const { return to_repeat_; }
    // Whether it has thrown because an approve or undo is not possible.
    bool is_refused() const { return is_preparing_; }
    const std::vector<Error>& warnings() const { return warnings_; }

private:
    void load(const Sources& sources);
    void timed(const char* phase, int64& total, Action action);
    void decide(const Job& job, Engine& engine, const Sources& sources);
    bool has_nothing_to_do(const Job& job, Engine& engine);
    void hold(const Job& job, Engine& engine, const Sources& sources, const Instability& instability);
    void succeed(const Job& job, Engine& engine, const Sources& sources);
    TargetState state_after(const Tally& tally, const Sources& sources) const;
    void end(Status status, const Counts& counts, const std::string& message);
    void end_unchanged(Status status, const Tally& tally, const std::string& message);
    std::string next_step(const Instability& instability) const;
    void take_warnings(const Tally& tally);
    void warn_of_lost_columns(const Tally& tally, const TableDesc& desc);
    bool may_move_bookmark(const Tally& tally, const Sources& sources) const;

    const Request& request_;
    LogEntry& entry_;
    bool excludes_writers_;
    Target target_;
    TargetState previous_;
    std::optional<TimestampTz> bookmark_;
    Strings added_columns_;
    std::optional<WithdrawnLoad> to_repeat_;
    std::vector<Error> warnings_;
    bool is_withdrawn_ = false, is_preparing_ = false;
};

}  // namespace loadguard
