#include "catalog/state.hpp"

#include "catalog/held.hpp"
#include "pg/names.hpp"
#include "pg/partition_tree.hpp"

extern "C" {
#include "access/xact.h"
}

namespace loadguard {
namespace {

constexpr const char* kStateColumns =
    "load_id, stamped_at, target_rows, target_blocks, supplied_columns, loads, named_columns";

bool has_unlogged_part(Oid table) {
    const auto is_unlogged = [](Oid part) {
        return pg::call(get_rel_persistence, part) == RELPERSISTENCE_UNLOGGED;
    };
    const std::shared_ptr<pg::PartitionTree> tree = pg::PartitionTree::of(table);
    return tree->learnt([&] { return any_of(tree->tables(), is_unlogged); });
}

TargetState read_state_row(int64 target_id, Snapshot snapshot,
                           std::optional<int64> not_of_load = std::nullopt) {
    TargetState state;
    const auto read = [&](pg::Row row) {
        if (not_of_load && row.optional_int64(0) == not_of_load) return;
        state = {row.optional_int64(0),
                 row.optional_int64(1),
                 row.as_int64(2),
                 row.as_int64(3),
                 row.nulls[4] ? Strings{} : pg::datum_text_array(row.values[4], "supplied_columns"),
                 row.as_int64(5),
                 pg::datum_text_array(row.values[6], "named_columns"),
                 Progress::read(row.from(7))};
    };
    pg::Query query(format("SELECT {}, {} FROM loadguard.target_state WHERE target_id = $1", kStateColumns,
                           Progress::kColumns),
                    {target_id});
    pg::as_extension_owner([&] { query.under(snapshot).for_each(read); });
    return state;
}

bool has_succeeded(int64 load_id, Snapshot snapshot) {
    pg::Query query("SELECT FROM loadguard.loads WHERE load_id = $1 AND status = 'succeeded'", {load_id});
    bool found = false;
    pg::as_extension_owner([&] { found = query.under(snapshot).has_rows(); });
    return found;
}

}  // namespace

// The row is always updated in its latest version. A transaction's snapshot from before another's update then
// sees two, the old one and its own, and either may be the one that fits the loads that it sees.
TargetState read_state(int64 target_id, Snapshot snapshot) {
    if (snapshot == nullptr || !IsolationUsesXactSnapshot()) return read_state_row(target_id, snapshot);
    const TargetState latest = read_state_row(target_id, nullptr);
    const bool is_too_new = latest.load_id && !has_succeeded(*latest.load_id, snapshot) &&
                            has_succeeded(*latest.load_id, nullptr);
    return is_too_new ? read_state_row(target_id, snapshot, latest.load_id) : latest;
}

void write_state(int64 target_id, const TargetState& state) {
    const std::vector<pg::Param> values =
        joined({target_id, state.load_id, pg::Param::instant(state.stamped_at), state.target_rows,
                state.target_blocks, state.supplied_columns, state.loads, state.named_columns},
               state.progress.params());
    const auto write = [&](const char* pattern) {
        return pg::catalog(format(pattern, kStateColumns, Progress::kColumns,
                                  "$2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14")
                               .c_str(),
                           values) > 0;
    };
    if (!write("UPDATE loadguard.target_state SET ({}, {}) = ({}) WHERE target_id = $1"))
        write("INSERT INTO loadguard.target_state (target_id, {}, {}) VALUES ($1, {})");
}

bool restart_if_emptied(int64 target_id, const std::vector<Oid>& tables, TargetState& state) {
    if (!any_of(tables, has_unlogged_part)) return false;
    const bool is_intact =
        pg::catalog("INSERT INTO loadguard.intact_targets VALUES ($1) ON CONFLICT DO NOTHING", {target_id}) ==
        0;
    if (is_intact || !state.load_id) return false;
    state.progress = state.progress.restarted();
    write_state(target_id, state);
    return true;
}

void forget_state(int64 target_id) {
    pg::catalog("DELETE FROM loadguard.target_state WHERE target_id = $1", {target_id});
    pg::catalog("DELETE FROM loadguard.added_columns WHERE target_id = $1", {target_id});
    pg::catalog("DELETE FROM loadguard.intact_targets WHERE target_id = $1", {target_id});
    forget_held(target_id);
}

std::optional<TimestampTz> history_purged_until(int64 target_id) {
    std::optional<TimestampTz> until;
    pg::catalog("SELECT history_purged_until FROM loadguard.target_state WHERE target_id = $1", {target_id},
                [&](pg::Row row) { until = row.optional_int64(0); });
    return until;
}

void note_new_history(int64 target_id, const std::string& table_name, bool has_rows) {
    pg::catalog(
        "UPDATE loadguard.target_state SET history_purged_until = greatest(now(), loaded.until)"
        " FROM (SELECT max(stamped_at) FROM loadguard.loads WHERE table_name = $2) loaded (until)"
        " WHERE target_id = $1 AND (loaded.until IS NOT NULL OR $3)",
        {target_id, table_name, has_rows});
}

}  // namespace loadguard
