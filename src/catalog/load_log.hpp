// Writing loadguard.loads.
#pragma once

#include "catalog/progress.hpp"
#include "catalog/written_rows.hpp"

namespace loadguard {

enum class Status : uint8 { Running, Succeeded, Aborted, Failed, DryRun, Skipped };
const char* status_name(Status status);

struct Counts {
    int64 staged = 0, inserted = 0, updated = 0, deleted = 0, unchanged = 0, rejected = 0;
    int64 target_rows = 0;
    // What the upsert and delete thresholds take a share of; 0 if they do not apply.
    int64 upsert_base = 0, delete_base = 0;
    // Of the unchanged rows, those that are older than what is stored.
    int64 stale = 0;
};

// An idle retry is one in which no reject passed. It is logged, but is no load to a held change, to undo, to
// health or to the target's state, so that retries can be scheduled.
inline bool is_idle_retry(std::string_view action, const Counts& counts) {
    return action == "retry_rejects" &&
           counts.inserted + counts.updated + counts.deleted + counts.unchanged == 0;
}
// The same, of loadguard.loads l.
constexpr const char* kIsIdleRetrySql =
    "(l.action = 'retry_rejects' AND l.status = 'succeeded' AND l.rows_inserted + l.rows_updated + "
    "l.rows_deleted + l.rows_unchanged = 0)";

// In microseconds.
struct PhaseTimes {
    int64 compare = 0, check = 0, apply = 0;
};

struct LoggedFile {
    std::optional<std::string> name;
    int64 bytes = 0;
    std::string checksum;
    bool is_json_lines = false;
    // These two are for a watched file: what changes whenever it does, and whether another waits after it.
    std::optional<std::string> stamp = std::nullopt;
    bool is_followed = false;
};

struct CheckResult {
    enum class Outcome : uint8 { Passed, Failed, Warned, Waived };

    std::string name;
    Outcome outcome;
    // Nothing if it raised an error.
    std::optional<int64> failing_rows;
    // In microseconds.
    int64 duration = 0;
};

struct LogEntry {
    bool leaves_files() const { return status == Status::Succeeded && file && file->is_followed; }

    int64 load_id = 0;
    int64 target_id = 0;
    Oid target = InvalidOid;
    std::string table_name, table_owner;
    std::string action, mode;
    std::optional<std::string> note;
    // Whether the thresholds are waived.
    bool is_forced = false;
    bool is_dry_run = false;
    // Whether it reads the registered source in the registered mode.
    bool is_like_poll = false;
    // Not stored: whether its message says that the table has lost rows.
    bool reports_loss = false;
    // Nothing if the data enters the warehouse with this load, at its instant.
    std::optional<TimestampTz> data_as_of;
    TimestampTz started_at = 0;
    std::optional<TimestampTz> ended_at, stamped_at;
    Status status = Status::Running;
    std::optional<std::string> message;
    std::optional<int> sqlstate;
    Counts counts;
    PhaseTimes times;
    // The load that this one approves or undoes.
    std::optional<int64> of_load_id;
    Progress before, after;
    WrittenRows written_rows;
    std::optional<LoggedFile> file;
    std::vector<CheckResult> checks;
};

// Adds the entry, or replaces the one with its load_id.
void write_log(const LogEntry& entry);

// A running entry counts as interrupted unless some session holds this claim. It lasts across commits,
// and ends with an error or the session.
void claim_running(int64 load_id);
void release_running(int64 load_id);
// Of a load that is logged as running.
bool was_interrupted(int64 load_id);
void fail_interrupted_loads(int64 target_id);

// The load that holds this one's change. That is itself, but for an approve that a check has stopped: the
// change then stays with the load that it was to approve.
int64 holder_of(int64 load_id, Snapshot snapshot = nullptr);
// That of the target's latest load that ended so.
std::optional<int64> latest_holder(int64 target_id, Status status);

void rename_in_log(int64 target_id, const std::string& table_name);

// Logs the entry as ended now, and tells whoever listens.
void finish_entry(LogEntry& entry);

Datum interval_datum(int64 microseconds);

}  // namespace loadguard
