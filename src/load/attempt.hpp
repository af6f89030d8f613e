// One attempt at a load, and the decisions between its steps: compare, validate, then write and check, or
// hold.
#pragma once

#include "catalog/checks.hpp"
#include "derive/derivation.hpp"
#include "load/consuming.hpp"
#include "load/request.hpp"
#include "load/sources.hpp"
#include "load/stability.hpp"
#include "load/withdrawal.hpp"
#include "pg/moment.hpp"
#include "source/bookmark.hpp"

namespace loadguard {

struct Ending {
    enum class Kind : uint8 {
        // The entry has its status.
        Done,
        // It met a writer, or its shortcut met a bad row. An attempt that keeps writers out takes no
        // shortcut.
        NeedsCare,
        // Its payloads have keys that the target has no column for.
        NeedsColumns,
        // It gave up waiting for a row.
        Blocked,
        Failed,
        // The error is the caller's, and nothing is logged.
        Refused,
    };

    Kind kind;
    Error error{};
    Oid blocked_in = InvalidOid;
};

// What earlier attempts at the same load have shown to be needed.
struct Precautions {
    bool excludes_writers = false;
    // Tables that only a function of the source reads, to be locked with the rest.
    std::vector<Oid> also_read;
    pg::Fields new_columns;
    int yields_left = 3;
};

class Attempt {
public:
    Attempt(const Request& request, LogEntry& entry, Precautions& precautions)
        : request_(request), entry_(entry), precautions_(precautions), log_{precautions.yields_left > 0} {}

    // In a subtransaction.
    Ending run();

private:
    Ending ending_for(const Error& error) const;
    void start();
    std::optional<std::string> find_file();
    void skip(const std::string& why);
    void waive(const Sources& sources);
    void load(const Sources& sources);
    JobTerms terms(const Sources& sources, bool excludes_writers) const;
    void pass_with_checks(Job& job, const Sources& sources, const pg::Moment& moment);
    void pass(Job& job, const Sources& sources, const pg::Moment& moment);
    void timed(const char* phase, int64& total, Action action);
    void derive(Job& job);
    void decide(const Job& job, Engine& engine, const Sources& sources);
    bool needs_columns(Engine& engine);
    bool has_nothing_to_do(const Job& job, Engine& engine);
    void check(const Job& job, Engine& engine, const Sources& sources);
    void hold(const Job& job, Engine& engine, const Sources& sources, const Instability& instability);
    void end_stopped(const Tally& tally, const Instability& instability);
    void succeed(const Job& job, Engine& engine, const Sources& sources, Tally tally);
    TargetState state_after(const Tally& tally, const Sources& sources) const;
    void leave_state(const Job& job, const Tally& tally, TargetState state);
    bool reads_only_what_is_new(const Job& job, const Sources& sources) const;
    bool tracks_watermark(const Sources& sources) const;
    bool may_move_bookmark(const Sources& sources) const;
    void note_warnings(const Job& job, const Tally& tally);
    void end(Status status, const Counts& counts, const std::string& message);
    void end_unchanged(Status status, const Tally& tally, const std::string& message);

    const Request& request_;
    LogEntry& entry_;
    Precautions& precautions_;
    AttemptLog log_;
    Target target_;
    TargetState previous_;
    bool is_loss_unreported_ = false;
    std::optional<InputFile> watched_file_;
    InputFile* file_ = nullptr;
    std::optional<TimestampTz> bookmark_;
    std::optional<Consumption> consumption_;
    std::optional<Derivation> derivation_;
    Strings added_columns_;
    Withdrawal withdrawal_;
    std::optional<OtherBookmarks> other_bookmarks_;
    std::vector<Error> warnings_;
    // Those of them that a held load puts in its message too.
    std::vector<Error> discarded_;
    std::vector<Check> checks_;
    // What opened the source.
    ResourceOwner owner_ = nullptr;
    bool is_preparing_ = false, needs_columns_ = false;
    // Whether the change has been written, and is not to stay.
    bool is_taken_back_ = false;
};

}  // namespace loadguard
