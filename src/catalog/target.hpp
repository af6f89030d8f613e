// A registered table: its options and artefacts, as loadguard.registry has them.
#pragma once

#include <array>

#include "catalog/column_map.hpp"
#include "files/file_reader.hpp"
#include "pg/query.hpp"
#include "table/identity.hpp"

namespace loadguard {

enum class Artefact : uint8 {
    Staging,
    History,
    Reject,
    Upsert,
    Delete,
    Tombstone,
    Transit,
    Notes,
    Latest,
    Current,
    Versions,
    Changes
};

struct ArtefactInfo {
    // Whether it is one of the two that only loads on Citus use. They have none of the target's columns.
    constexpr bool is_internal() const {
        return artefact == Artefact::Transit || artefact == Artefact::Notes;
    }
    constexpr bool holds_rows() const { return !is_view && !is_internal(); }
    constexpr bool holds_events() const {
        return artefact >= Artefact::Reject && artefact <= Artefact::Tombstone;
    }

    Artefact artefact;
    const char* suffix;
    const char* registry_column;
    bool is_view;
};

constexpr ArtefactInfo kArtefacts[] = {
    {Artefact::Staging, "staging", "staging_table", false},
    {Artefact::History, "history", "history_table", false},
    {Artefact::Reject, "reject", "reject_table", false},
    {Artefact::Upsert, "upsert", "upsert_table", false},
    {Artefact::Delete, "delete", "delete_table", false},
    {Artefact::Tombstone, "tombstone", "tombstone_table", false},
    {Artefact::Transit, "transit", "transit_table", false},
    {Artefact::Notes, "notes", "notes_table", false},
    {Artefact::Latest, "latest", "latest_view", true},
    {Artefact::Current, "current", "current_view", true},
    {Artefact::Versions, "versions", "versions_view", true},
    {Artefact::Changes, "changes", "changes_view", true},
};

constexpr const ArtefactInfo& info(Artefact artefact) { return kArtefacts[static_cast<int>(artefact)]; }

struct Thresholds {
    // Of at least so many rows, more than half are too many even under the floor.
    static constexpr int64 kFewestForMost = 10;

    double max_upsert_pct = 0, max_delete_pct = 0, max_reject_pct = 0;
    int64 floor = 0;
};

struct TextOptions {
    std::string date_order, decimal_mark, time_zone;
    Strings null_strings;
    std::string epoch_unit{}, on_rounding{};
    Strings currency_symbols{};
};

struct FormerName {
    std::string former, current;
    // Whether it is the PSA's landing that was renamed, to `former`.
    bool is_in_landing;
};

// The format of the artefacts that this library makes.
constexpr int kArtefactVersion = 2;

// An option that is not set is empty.
struct Target {
    Oid artefact(Artefact which) const { return artefacts[static_cast<int>(which)]; }
    // Throws if the artefact has been dropped.
    void require(Artefact which) const;
    // Quoted and qualified. Throws likewise.
    std::string artefact_name(Artefact which) const;
    // Of the staging table, if that is the source.
    std::string source_name() const;
    // The function that changes its options, for hints.
    std::string register_call(const std::string& options) const;

    bool is_derived() const { return mode == "derived"; }

    // The columns that options read from a source, whether or not the target has them.
    Strings steering_columns() const;

    // Whether the payloads bring their own operation, old key and unchanged columns.
    bool has_envelopes() const { return !payload_format.empty() && payload_format != "row"; }
    bool has_partial_source() const {
        return !payload_column.empty() || !unchanged_marker.empty() || !previous_key.empty();
    }
    bool has_partial_events() const { return has_partial_source() || had_partial_events; }
    bool can_change_keys() const { return !previous_key.empty() || has_envelopes() || had_key_changes; }
    bool has_delete_events() const { return !delete_flag.empty() || can_change_keys(); }
    // Whether a reject stays open although its key is rejected again, so that a rerun must not add another.
    bool keeps_earlier_rejects() const { return is_psa || has_partial_events(); }

    // A column's id survives a rename and a dump, and is never given to another. -1 for a name that has none.
    int column_id(const std::string& column) const;

    int64 id = 0;
    Oid relation = InvalidOid;
    std::string name;
    bool is_psa = false;

    std::string source, delete_source, artefact_schema;
    std::string mode, on_empty, on_new_column, on_full;
    Strings key, untracked_columns, order_by, scope_columns;
    std::string delete_flag, watermark_column, lookback;
    // The first is JSON.
    std::string operations, unchanged_marker;
    Strings previous_key;
    std::string payload_column, payload_format, payload_table, consume_table;
    ColumnMap column_map;
    std::string source_path;
    FileOptions file;
    // These three are no options, and hold for one load. The first two say what earlier loads may have read
    // from another source or file, whose rejects and rows this one meets.
    bool had_partial_events = false, had_key_changes = false;
    // Whether its source is a copy of the table, in place of the payloads that it usually follows.
    bool reads_plain_copy = false;
    Thresholds thresholds;
    TextOptions text;
    bool reuse_deleted_values = false, consume_source = false, text_staging = false;
    bool protect = false, paused = false, keep_repeats = false;
    bool has_checks = false;

    std::array<Oid, std::size(kArtefacts)> artefacts{};
    Strings record_order, retired_columns;
    std::vector<FormerName> former_names;
    // By id; empty once the column is dropped.
    Strings column_names;
    int artefact_version = 0;
};

std::optional<Target> find_target(Oid relation);
std::optional<Target> find_target_by_id(int64 target_id);
Target require_target(Oid relation);
// The target that the relation is an artefact of.
std::optional<Target> find_target_of_artefact(Oid relation);
// Takes constant SQL that returns whole rows of loadguard.registry.
std::vector<Target> find_targets(const char* sql, std::vector<pg::Param> params);

// Sets one column of the target's registry row, and reads the row again. The name must not come from a user.
void store(Target& target, const std::string& column, const pg::Param& value);
void store_default(Target& target, const std::string& column);
void store_former_names(Target& target);
// To those that have none.
void assign_column_ids(Target& target, const Strings& columns);
// Removes what the extension's own tables hold of the target, but for its log.
void forget_target(const Target& target);

// Keeps the targets that read a relation pointing at it after it has been renamed or moved.
void follow_source_name(const std::string& before, const std::string& after);
// Only for consume_table and the views of checks, which follow any relation, as a view over it does.
void follow_relation_name(const std::string& before, const std::string& after);

// Held until the transaction ends, by loads and by changes of options. It blocks no reader or writer.
// Take it before any lock on the table: its holder may need ACCESS EXCLUSIVE there, to add a column.
void lock_target(Oid relation, LOCKMODE mode = ExclusiveLock);

void unlock_target(Oid relation, LOCKMODE mode);

// For a change to how a table is registered: requires the primary and the owner, and waits for loads and DDL.
void lock_as_owner(Oid relation, const char* action);

void require_owner(Oid relation);
// All of them, on the whole table, and with no row hidden by a policy.
void require_privileges(Oid relation, AclMode privileges);
bool has_privileges(Oid relation, AclMode privileges);
// As loadguard.can_read(), but false for a table that has just been dropped.
bool can_read(Oid relation);
void require_primary(const char* action);

}  // namespace loadguard
