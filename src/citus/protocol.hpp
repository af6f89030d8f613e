// The messages between the coordinator and a shard. Tables and columns go by name, as each node has its own
// OIDs.
#pragma once

#include "citus/tasks.hpp"
#include "load/engine.hpp"
#include "pg/wire.hpp"

namespace loadguard {

// Raise it with any change to a message.
constexpr int kProtocolVersion = 4;

// The values of _lg_kind in the transit table.
constexpr const char* kSourceRows = "source";
constexpr const char* kDeleteSourceRows = "delete_source";
constexpr const char* kWholeSourceRows = "whole_source";
inline std::string default_rows(int column) { return format("default {}", column); }
inline std::string referenced_rows(int remote_key) { return format("referenced {}", remote_key); }

struct Nothing {};
inline void carry(pg::Wire&, Nothing&) {}

struct NamedText {
    std::string name, text;
};
inline void carry(pg::Wire& wire, NamedText& named) { wire(named.name, named.text); }

// What differs from shard to shard.
struct Brief {
    int index = 0;
    // A value of the distribution column that belongs to the shard, as text.
    std::string key;
    // For each table, its shard that lies beside this one.
    std::vector<NamedText> shards;
};
inline void carry(pg::Wire& wire, Brief& brief) { wire(brief.index, brief.key, brief.shards); }

// What every shard is sent.
struct Message {
    int version = kProtocolVersion;
    Task task = Task::Begin;
    // The target's row of the registry as JSON, and the names of its artefacts.
    std::string options;
    Strings artefacts;
    // Empty for a reference table.
    std::string distribution_column;
    std::vector<NamedText> settings;
    // For a reference table: what one of its copies replied last, which the others must have too.
    std::optional<std::string> last_reply;
    std::string arguments;
};
inline void carry(pg::Wire& wire, Message& message) {
    wire(message.version, message.task);
    // It must not fail, whatever the version.
    if (message.task == Task::Begin) return;
    if (message.version != kProtocolVersion) {
        throw Error(ERRCODE_PROTOCOL_VIOLATION,
                    "this node has another version of pg_loadguard than the coordinator")
            .with_hint("Install the same version on every node.");
    }
    wire(message.options, message.artefacts, message.distribution_column, message.settings,
         message.last_reply, message.arguments);
}

struct Reply {
    int index = 0;
    std::string body;
};
inline void carry(pg::Wire& wire, Reply& reply) { wire(reply.index, reply.body); }

struct ShardSource {
    std::string name;
    // If its rows were routed: their kind in the transit table, and their columns as SQL.
    std::optional<NamedText> routed;
};
inline void carry(pg::Wire& wire, ShardSource& source) { wire(source.name, source.routed); }

// A default that must come from the coordinator, as Citus has it for a hand-written INSERT.
struct BorrowedDefault {
    std::string column;
    // Packed. Without one, a value is drawn for each new row.
    std::optional<std::string> value;
    char identity = '\0';
};
inline void carry(pg::Wire& wire, BorrowedDefault& borrowed) {
    wire(borrowed.column, borrowed.value, borrowed.identity);
}

// A foreign key to a reference table.
struct RemoteKey {
    std::string name, child;
    Strings parent_columns;
    char on_delete = '\0', on_update = '\0';
    bool deferrable = false;
    std::optional<std::string> registered;
};
inline void carry(pg::Wire& wire, RemoteKey& key) {
    wire(key.name, key.child, key.parent_columns, key.on_delete, key.on_update, key.deferrable,
         key.registered);
}

inline void carry(pg::Wire& wire, AddedColumn& column) { wire(column.name, column.added_at); }

inline void carry(pg::Wire& wire, JobTerms& terms) {
    wire(terms.purpose, terms.full, terms.force, terms.dry_run, terms.only_blocked_deletes,
         terms.forgets_positions, terms.consumes_source, terms.reads_file, terms.may_be_rerun,
         terms.tracks_watermark, terms.excludes_writers, terms.load_id, terms.instant, terms.replays_past);
}

// The arguments of Task::Open.
struct Opening {
    JobTerms terms;
    TargetState previous;
    std::optional<ShardSource> source, delete_source, whole_source;
    bool shares_scope = false;
    std::vector<BorrowedDefault> defaults;
    std::vector<RemoteKey> remote_keys;
    // Of the tables that reference the target.
    Strings registered;
    std::vector<AddedColumn> added_columns;
    // The target's, as this load has them.
    std::string payload_column;
    bool had_partial_events = false, had_key_changes = false, reads_plain_copy = false;
    Positions columns_in_payloads;
};
inline void carry(pg::Wire& wire, Opening& opening) {
    TargetState& previous = opening.previous;
    wire(opening.terms, previous.stamped_at, previous.progress, previous.supplied_columns,
         previous.named_columns, opening.source, opening.delete_source, opening.whole_source,
         opening.shares_scope, opening.defaults, opening.remote_keys, opening.registered,
         opening.added_columns, opening.payload_column, opening.had_partial_events, opening.had_key_changes,
         opening.reads_plain_copy, opening.columns_in_payloads);
}

// The reply to Task::Open: what the shard's reject table holds.
struct RejectCensus {
    bool has_any = false;
    int64 open = 0;
    // Open ones whose key has been corrected to one of another shard, or converts to one by now.
    int64 misplaced = 0;
};
inline void carry(pg::Wire& wire, RejectCensus& census) {
    wire(census.has_any, census.open, census.misplaced);
}

inline void carry(pg::Wire& wire, Extract& extract) {
    wire(extract.has_rows, extract.hides_identity, extract.later_record, extract.snapshot_time,
         extract.snapshot_start);
}

// What one shard has found of a full extract, or what all have.
struct Discoveries {
    Extract extract;
    // Packed, sorted and distinct.
    Strings scope;
};
inline void carry(pg::Wire& wire, Discoveries& found) { wire(found.extract, found.scope); }

// The arguments of Task::Propose: what the shards have found between them.
struct Pooled {
    bool has_rejects = false;
    Discoveries discoveries;
};
inline void carry(pg::Wire& wire, Pooled& pooled) { wire(pooled.has_rejects, pooled.discoveries); }

inline void carry(pg::Wire& wire, Error& warning) { wire(warning.sqlstate, warning.message, warning.hint); }

// The reply to a step of the loader.
struct ShardReport {
    Tally tally;
    Discoveries discoveries;
    bool is_applied = false;
};
inline void carry(pg::Wire& wire, ShardReport& shard_report) {
    Tally& tally = shard_report.tally;
    for (int64 Tally::*const count : kTallyCounts) wire(tally.*count);
    wire(tally.watermark, tally.newest_record, tally.supplied_columns, tally.named_columns,
         tally.written_columns, tally.warnings);
    wire(shard_report.discoveries, shard_report.is_applied);
}

inline void carry(pg::Wire& wire, Findings& findings) {
    wire(findings.rows, findings.touched, findings.touched_by);
}
inline void carry(pg::Wire& wire, Digest& digest) { wire(digest.rows, digest.sum); }

// The arguments of Task::ConsumeKept, and its reply.
struct KeptRowsOrder {
    std::string source;
    int64 held_load = 0;
};
inline void carry(pg::Wire& wire, KeptRowsOrder& order) { wire(order.source, order.held_load); }
inline void carry(pg::Wire& wire, Unmatched& unmatched) { wire(unmatched.gone, unmatched.arrived); }

}  // namespace loadguard
