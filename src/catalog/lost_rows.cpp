#include "catalog/lost_rows.hpp"

#include "catalog/row_lookup.hpp"
#include "catalog/state.hpp"
#include "pg/names.hpp"
#include "pg/partition_tree.hpp"
#include "table/table_desc.hpp"

extern "C" {
#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "storage/bufmgr.h"
}

namespace loadguard {
namespace {

constexpr RowIndex kTargetFiles{"target_files", "target_files_pkey"};
constexpr RowIndex kIntactTargets{"intact_targets", "intact_targets_pkey"};

std::string system_identifier() { return std::to_string(GetSystemIdentifier()); }

// A row of loadguard.target_files.
struct RememberedFiles {
    RememberedFiles(int64 target_id, Snapshot snapshot) {
        enum { kSystem = 1, kFiles, kCountedAt, kPartitionLeftAt, kRowsLostAt, kIsUnreported };
        look_up_row(kTargetFiles, target_id, snapshot, [&](TupleDesc, pg::Row row) {
            are_known = row.as_text(kSystem) == system_identifier();
            for (const std::string& name : pg::datum_text_array(row.values[kFiles], "files")) {
                tables.insert(atooid(name.c_str()));
                if (name.back() != '/') names.push_back(name);
            }
            if (!std::is_sorted(names.begin(), names.end())) std::sort(names.begin(), names.end());
            counted_at = row.as_int64(kCountedAt);
            partition_left_at = row.optional_int64(kPartitionLeftAt);
            rows_lost_at = row.optional_int64(kRowsLostAt);
            is_loss_unreported = row.as_bool(kIsUnreported);
        });
    }

    // Not after a restore into another cluster, nor if 0.1.0 made the last load.
    bool are_known = false;
    Strings names;         // sorted
    std::set<Oid> tables;  // with those that have left, and may come back
    std::optional<TimestampTz> counted_at, partition_left_at, rows_lost_at;
    bool is_loss_unreported = false;
};

struct HeapFile {
    // Asked only where it matters, as it opens the file.
    bool is_empty() const {
        if (is_unlogged && pg::call(RecoveryInProgress)) return true;
        Relation relation = pg::call(table_open, table, NoLock);
        const BlockNumber blocks = pg::call(RelationGetNumberOfBlocksInFork, relation, MAIN_FORKNUM);
        pg::call(table_close, relation, NoLock);
        return blocks == 0;
    }

    Oid table;
    std::string name;
    bool is_unlogged;
};

std::vector<HeapFile> read_heap_files(const std::vector<Oid>& tables) {
    std::vector<HeapFile> files;
    for (const Oid id : tables) {
        Relation table = pg::call(table_open, id, AccessShareLock);
        if (table->rd_rel->relkind == RELKIND_RELATION) {
            const bool is_unlogged = table->rd_rel->relpersistence == RELPERSISTENCE_UNLOGGED;
            files.push_back({id, format("{}/{}", id, table->rd_rel->relfilenode), is_unlogged});
        }
        pg::call(table_close, table, NoLock);
    }
    std::sort(files.begin(), files.end(),
              [](const HeapFile& a, const HeapFile& b) { return a.name < b.name; });
    return files;
}

// By name. The tree's locks keep them there until the transaction ends.
const std::vector<HeapFile>& heap_files(pg::PartitionTree& tree) {
    return tree.learnt([&] { return read_heap_files(tree.tables()); });
}

void store_files(int64 target_id, const std::vector<HeapFile>& files, TimestampTz counted_at,
                 std::optional<TimestampTz> rows_lost_at, bool is_loss_unreported) {
    forget_files(target_id);
    pg::catalog(
        "INSERT INTO loadguard.target_files VALUES ($1, $2, $3, $4, NULL, $5, $6)",
        {target_id, system_identifier(), strings_of(files, [](const HeapFile& file) { return file.name; }),
         pg::Param::instant(counted_at), pg::Param::instant(rows_lost_at), is_loss_unreported});
}

// The rows that the target should have, and the last time at which that was so.
struct ExpectedRows {
    int64 count = 0;
    TimestampTz at = DT_NOBEGIN, registered_at = DT_NOBEGIN;
};

struct RowCensus {
    int64 rows = 0;
    bool lacks_rows = false;
};

// A target's files as they are, against those remembered.
class FileCheck {
public:
    FileCheck(const Target& target, Snapshot snapshot)
        : target_(target),
          snapshot_(snapshot),
          tree_(pg::PartitionTree::of(target.relation)),
          files_(heap_files(*tree_)),
          remembered_(target.id, snapshot),
          has_undated_change_(has_lost_a_file() || may_be_emptied_in_place()) {}

    // The latest time at which rows can have left, if any have. DT_NOEND if that is not known.
    std::optional<TimestampTz> rows_lost_at() const {
        return may_lack_rows() && count().lacks_rows ? latest_change() : remembered_.rows_lost_at;
    }

    bool has_new_rows() const {
        return any_of(files_, [&](const HeapFile& file) { return is_new(file) && !file.is_empty(); });
    }

    // Returns whether a loss is unreported.
    bool bring_up_to_date() const;
    ExpectedRows expected() const;

private:
    bool is_new(const HeapFile& file) const {
        return !std::binary_search(remembered_.names.begin(), remembered_.names.end(), file.name);
    }
    bool has_lost_a_file() const;
    bool may_be_emptied_in_place() const;
    bool may_lack_rows() const { return has_undated_change_ || remembered_.partition_left_at; }
    TimestampTz latest_change() const {
        return has_undated_change_ ? DT_NOEND : remembered_.partition_left_at.value_or(DT_NOEND);
    }
    std::string was_attached_sql() const;
    RowCensus count() const;

    const Target& target_;
    Snapshot snapshot_;
    std::shared_ptr<pg::PartitionTree> tree_;
    const std::vector<HeapFile>& files_;
    RememberedFiles remembered_;
    bool has_undated_change_;
};

bool FileCheck::has_lost_a_file() const {
    auto kept = remembered_.names.begin();
    for (const HeapFile& file : files_) {
        if (kept != remembered_.names.end() && *kept == file.name) ++kept;
    }
    return !remembered_.are_known || kept != remembered_.names.end();
}

// By a crash, or by a TRUNCATE in the transaction that made the file.
bool FileCheck::may_be_emptied_in_place() const {
    if (any_of(files_, [](const HeapFile& file) { return file.is_unlogged; }) &&
        (pg::call(RecoveryInProgress) || !has_row(kIntactTargets, target_.id, snapshot_)))
        return true;
    return all_of(files_, [](const HeapFile& file) { return file.is_empty(); }) &&
           !is_remote(target_.relation) && expected().count > 0;
}

ExpectedRows FileCheck::expected() const {
    const TargetState state = read_state(target_.id, snapshot_);
    pg::Query query(
        "SELECT greatest(registered_at, $2, $3, (SELECT ended_at FROM loadguard.loads WHERE load_id = $4)),"
        " registered_at FROM loadguard.registry WHERE target_id = $1",
        {target_.id, pg::Param::instant(remembered_.counted_at), pg::Param::instant(state.stamped_at),
         state.load_id});
    ExpectedRows rows;
    pg::as_extension_owner([&] {
        query.under(snapshot_).for_each([&](pg::Row row) {
            rows = {state.target_rows, row.as_int64(0), row.as_int64(1)};
        });
    });
    return rows;
}

// Whether a row has come with a partition, as one is exchanged for another. One that is as old as the
// registration may only have moved.
std::string FileCheck::was_attached_sql() const {
    if (!remembered_.are_known || !remembered_.partition_left_at || is_remote(target_.relation))
        return "false";
    Strings attached;
    for (const HeapFile& file : files_) {
        if (remembered_.tables.count(file.table) == 0) attached.push_back(std::to_string(file.table));
    }
    return format("tableoid = ANY (ARRAY[{}]::oid[]) AND row_inserted_at > $2", join(attached));
}

// Rows that have been inserted by hand since do not make up for lost ones.
RowCensus FileCheck::count() const {
    const ExpectedRows before = expected();
    pg::Query query(
        format("SELECT count(*), count(*) FILTER (WHERE row_load_id IS NULL AND (row_inserted_at > $1 OR {}))"
               " FROM {}",
               was_attached_sql(), only_sql(target_.relation)),
        {pg::Param::instant(before.at), pg::Param::instant(before.registered_at)});
    RowCensus census;
    as_reader_of(target_.relation, [&] {
        query.under(snapshot_).for_each([&](pg::Row row) {
            census = {row.as_int64(0), row.as_int64(0) - row.as_int64(1) < before.count};
        });
    });
    return census;
}

bool FileCheck::bring_up_to_date() const {
    bool is_unreported = remembered_.is_loss_unreported;
    if (!may_lack_rows() && files_.size() == remembered_.names.size()) return is_unreported;
    std::optional<TimestampTz> lost_at = remembered_.rows_lost_at;
    TimestampTz counted_at = remembered_.counted_at.value_or(DT_NOBEGIN);
    // Uncounted, the rows of an attached partition would hide a later loss.
    if (may_lack_rows() || has_new_rows()) {
        const RowCensus census = count();
        counted_at = GetCurrentTimestamp();
        if (may_lack_rows() && census.lacks_rows) lost_at = std::min(latest_change(), counted_at);
        is_unreported = is_unreported || (has_undated_change_ && census.lacks_rows);
        pg::catalog("UPDATE loadguard.target_state SET target_rows = $2 WHERE target_id = $1",
                    {target_.id, census.rows});
    }
    store_files(target_.id, files_, counted_at, lost_at, is_unreported);
    return is_unreported;
}

// With effective_at, a load that ran after a time can have an instant before it.
bool has_later_load_up_to(const Target& target, TimestampTz time, TimestampTz instant, Snapshot snapshot) {
    pg::Query query(
        "SELECT FROM loadguard.loads WHERE target_id = $1 AND ended_at > $2 AND stamped_at <= $3 LIMIT 1",
        {target.id, pg::Param::instant(time), pg::Param::instant(instant)});
    bool found = false;
    pg::as_extension_owner([&] { found = query.under(snapshot).has_rows(); });
    return found;
}

}  // namespace

void remember_files(const Target& target) {
    store_files(target.id, heap_files(*pg::PartitionTree::of(target.relation)), GetCurrentTimestamp(),
                std::nullopt, false);
}

void forget_files(int64 target_id) {
    pg::catalog("DELETE FROM loadguard.target_files WHERE target_id = $1", {target_id});
}

FileNews note_lost_rows(const Target& target) {
    const FileCheck check(target, nullptr);
    const bool is_loss_unreported = check.bring_up_to_date();
    return {check.has_new_rows(), is_loss_unreported};
}

void dismiss_loss(int64 target_id) {
    pg::catalog(
        "UPDATE loadguard.target_files SET is_loss_unreported = false WHERE target_id = $1 AND "
        "is_loss_unreported",
        {target_id});
}

void note_departed_tables(const std::vector<Oid>& tables) {
    // Other tables must be droppable while the extension awaits its update.
    if (tables.empty() || extension_relation("target_files") == InvalidOid) return;
    pg::catalog(
        "UPDATE loadguard.target_files SET partition_left_at = clock_timestamp(),"
        " files = ARRAY(SELECT CASE WHEN t = ANY ($1) THEN t || '/' ELSE f END"
        " FROM unnest(files) f, split_part(f, '/', 1) t)"
        " WHERE EXISTS (SELECT FROM unnest(files) f WHERE split_part(f, '/', 1) = ANY ($1) AND f NOT LIKE "
        "'%/')",
        {strings_of(tables, [](Oid id) { return std::to_string(id); })});
}

bool has_lost_rows_since_load(const Target& target, TimestampTz ended_at, Snapshot snapshot) {
    return ended_at < FileCheck(target, snapshot).rows_lost_at().value_or(DT_NOBEGIN);
}

bool has_lost_rows_since_instant(const Target& target, TimestampTz instant, Snapshot snapshot) {
    const FileCheck check(target, snapshot);
    const std::optional<TimestampTz> lost_at = check.rows_lost_at();
    if (!lost_at || instant >= *lost_at) return false;
    if (*lost_at != DT_NOEND) return !has_later_load_up_to(target, *lost_at, instant, snapshot);
    // It was at some time since the last load, so only the present is sure.
    const bool is_present =
        instant == GetCurrentTransactionStartTimestamp() || instant >= GetCurrentStatementStartTimestamp();
    return !is_present || instant <= check.expected().at;
}

}  // namespace loadguard
