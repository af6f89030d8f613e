// What a caller asks of one load.
#pragma once

#include "load/engine.hpp"
#include "load/file_source.hpp"

namespace loadguard {

// The SQLSTATEs with which loadguard.run() raises.
constexpr int kLoadAborted = MAKE_SQLSTATE('L', 'G', '0', '0', '1');
constexpr int kLoadFailed = MAKE_SQLSTATE('L', 'G', '0', '0', '2');

// What approve and undo add to an ordinary load.
class Steering {
public:
    virtual ~Steering() = default;

    virtual int64 steered_load() const = 0;
    // Gives the engine the change to make, unless that is to be found in the source. What this throws is a
    // refusal, and not a failed load.
    virtual void prepare(Job& job, Engine& engine) = 0;
    // Once that is written: writes the rest, and amends what the load will report.
    virtual void complete(const Job& job, Engine& engine, Tally& tally) = 0;
    // Once the checks have passed: consumes, and amends what the load leaves for the next.
    virtual void conclude(const Job& job, Engine& engine, Tally& tally, TargetState& state) = 0;
};

struct Request {
    Oid target = InvalidOid;
    Purpose purpose = Purpose::Load;
    // Those that are not given are the target's.
    Oid source = InvalidOid, delete_source = InvalidOid;
    // In place of a source.
    InputFile* file = nullptr;
    std::optional<std::string> mode;
    bool dry_run = false, force = false;
    // For resync, and for approving one.
    bool forgets_positions = false;
    // With Purpose::RetryRejects: only the deletes that a foreign key blocked.
    bool only_blocked_deletes = false;
    std::optional<TimestampTz> effective_at;
    // With Purpose::Approve and Purpose::Undo, and with a load that approve repeats.
    Steering* steering = nullptr;
    // For approve: the checks that are not run again.
    std::vector<CheckResult> waivers;
    // For a load that the caller will roll back: is called in place of the checks, and nothing follows it.
    const Callback<void(const Job&, const Counts&)>* inspect = nullptr;

    // A derived load is a full one of some keys, and is what an incremental load of its view means.
    bool is_full(const Target& options) const {
        const bool reads_own_view = options.is_derived() && source == InvalidOid && file == nullptr;
        return purpose == Purpose::Load && (reads_own_view || mode.value_or(options.mode) != "incremental");
    }
    bool watches_folder(const Target& options) const {
        return purpose == Purpose::Load && source == InvalidOid && file == nullptr &&
               !options.source_path.empty();
    }
    // The function that asks for it.
    const char* action() const;
    // The SQL that repeats it with force => true.
    std::string forced_sql(const Target& options) const;
};

// Throws for misuse, which is the caller's error and not a failed load.
Target admit(const Request& request);

// Also misuse, but only known once no other load can run.
void require_valid_instant(const Request& request, const Target& target, const TargetState& previous);

}  // namespace loadguard
