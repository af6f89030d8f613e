#include "source/consume.hpp"

#include "pg/function.hpp"
#include "pg/moment.hpp"
#include "pg/names.hpp"
#include "source/truncation.hpp"

extern "C" {
#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "utils/reltrigger.h"
#include "utils/snapmgr.h"
}

namespace loadguard {
namespace {

// The row versions that a load has read from its source. It answers loadguard.was_read().
//
// The snapshot of a DELETE is not enough to find them. The DELETE would cover a partition attached since,
// go on to a row's new version after waiting for a writer, and fail on a row that a trigger has changed.
class RowsRead {
public:
    static inline RowsRead* current = nullptr;

    RowsRead(Oid source, Snapshot snapshot, const RowVersions* only = nullptr)
        : snapshot_(snapshot), only_(only), innermost_(current, this) {
        for (const Oid id : pg::tables_since(source, snapshot)) {
            if (pg::relation_kind(id) == RELKIND_FOREIGN_TABLE) throw foreign_child(source, id);
            Relation table = pg::call(table_open, id, AccessShareLock);
            tables_[id] = {table, pg::call(table_slot_create, table, nullptr)};
        }
    }

    // If `unchanged`, only while this transaction has not updated or deleted it.
    bool includes(Oid table, ItemPointer version, bool unchanged) const {
        if (only_ != nullptr && !only_->contains(table, *version)) return false;
        const auto found = tables_.find(table);
        if (found == tables_.end() || found->second.relation->rd_tableam == nullptr) return false;
        const Table& in = found->second;
        SnapshotData by_now = pg::with_own_writes(snapshot_);
        return pg::call([&] {
            const bool is_included =
                table_tuple_fetch_row_version(in.relation, version, snapshot_, in.slot) &&
                (!unchanged || table_tuple_satisfies_snapshot(in.relation, in.slot, &by_now));
            ExecClearTuple(in.slot);
            return is_included;
        });
    }

    // Those of foreign keys included.
    bool has_delete_triggers() const {
        return any_of(tables_, [](const auto& table) {
            const TriggerDesc* triggers = table.second.relation->trigdesc;
            return triggers != nullptr &&
                   (triggers->trig_delete_before_row || triggers->trig_delete_after_row ||
                    triggers->trig_delete_before_statement || triggers->trig_delete_after_statement);
        });
    }

    void close() {
        for (const auto& [id, table] : std::exchange(tables_, {})) {
            pg::call(ExecDropSingleTupleTableSlot, table.slot);
            pg::call(table_close, table.relation, NoLock);
        }
    }

private:
    struct Table {
        Relation relation;
        TupleTableSlot* slot;
    };

    static Error foreign_child(Oid source, Oid child) {
        return Error(ERRCODE_WRONG_OBJECT_TYPE,
                     format("cannot consume {}, as it includes the foreign table {}",
                            pg::qualified_name(source), pg::qualified_name(child)))
            .with_hint(
                "Only in a local table can exactly the rows read be deleted. Register with "
                "consume_source => false.");
    }

    Snapshot snapshot_;
    const RowVersions* only_;
    std::map<Oid, Table> tables_;
    Override<RowsRead*> innermost_;
};

int64 count_unread(const std::string& source, Snapshot snapshot) {
    pg::Query count(
        format("SELECT count(*) FROM {} WHERE NOT loadguard.was_read(tableoid, ctid, false)", source));
    return count.under(snapshot).planned(pg::Planning::Source).int64_value().value_or(0);
}

// A trigger, or a foreign key from the source to itself, could take along a row that came later. So this
// counts the unread rows with and without the work of the DELETE, under one view of the other transactions.
void require_unread_rows_kept(const std::string& source, CommandId before_delete) {
    Snapshot after = pg::call([] { return RegisterSnapshot(GetLatestSnapshot()); });
    SnapshotData before = *after;
    before.curcid = before_delete;
    const bool has_lost_rows = count_unread(source, after) < count_unread(source, &before);
    pg::call(UnregisterSnapshot, after);
    if (!has_lost_rows) return;
    throw Error(ERRCODE_T_R_SERIALIZATION_FAILURE,
                format("emptying {} would also delete rows that the load has not read", source))
        .with_hint("Run the load again. If this repeats, check the source's triggers and foreign keys.");
}

void delete_rows_read(Oid source, Snapshot snapshot, const RowVersions* only) {
    const std::string name = pg::qualified_name(source);
    RowsRead rows(source, snapshot, only);
    pg::call(CommandCounterIncrement);
    const CommandId before_delete = pg::call(GetCurrentCommandId, false);
    // Where all rows were read, the first test spares most a second visit to their page: they are older than
    // the snapshot, and nobody has touched them.
    pg::Query remove(
        format("DELETE FROM {} WHERE CASE WHEN $3 AND tableoid = $1 AND xmax = 0 AND age(xmin) > age($2)"
               " THEN true ELSE loadguard.was_read(tableoid, ctid, true) END",
               name),
        {{OIDOID, ObjectIdGetDatum(source), false},
         {XIDOID, TransactionIdGetDatum(snapshot->xmin), false},
         only == nullptr});
    remove.under(snapshot).planned(pg::Planning::Source).run();
    if (rows.has_delete_triggers()) require_unread_rows_kept(name, before_delete);
    rows.close();
}

// Of a heap table without children, as of now. A row that is older than every transaction that the snapshot
// counts as running needs no second look.
bool has_read_every_row(Oid source, Snapshot snapshot) {
    RowsRead rows(source, snapshot);
    pg::call(CommandCounterIncrement);
    Snapshot now = pg::call([] { return RegisterSnapshot(GetLatestSnapshot()); });
    Relation table = pg::call(table_open, source, NoLock);
    TableScanDesc scan = pg::call([&] { return table_beginscan(table, now, 0, nullptr); });
    const auto next_recent_row = [&] {
        HeapTuple row = heap_getnext(scan, ForwardScanDirection);
        while (row != nullptr && TransactionIdPrecedes(HeapTupleHeaderGetXmin(row->t_data), snapshot->xmin))
            row = heap_getnext(scan, ForwardScanDirection);
        return row;
    };
    HeapTuple row = pg::call(next_recent_row);
    while (row != nullptr && rows.includes(source, &row->t_self, false)) row = pg::call(next_recent_row);
    pg::call(table_endscan, scan);
    pg::call(table_close, table, NoLock);
    pg::call(UnregisterSnapshot, now);
    rows.close();
    return row == nullptr;
}

void empty_staging_table(Oid table, Snapshot snapshot, const RowVersions* only) {
    if (only != nullptr || !truncate_if_harmless(table, [&] { return has_read_every_row(table, snapshot); }))
        delete_rows_read(table, snapshot, only);
}

}  // namespace

Digest digest_of_rows(Oid source, Snapshot snapshot) {
    std::string sql = format(
        "SELECT count(*), coalesce(sum(uuid_hash_extended(loadguard.checksum(ROW(s.*)), 0) & $1) % $1, "
        "0)::bigint"
        " FROM {} s",
        pg::qualified_name(source));
    Digest digest;
    const auto read = [&] {
        pg::Query query(sql, {Digest::kModulus});
        query.under(snapshot).planned(pg::Planning::Source).for_each([&](pg::Row row) {
            digest = {row.as_int64(0), row.as_int64(1)};
        });
    };
    // A view has no tableoid, and a remote table's is that of a shard.
    if (pg::relation_kind(source) == RELKIND_VIEW || is_remote(source)) {
        read();
    } else {
        sql += " WHERE " + in_tables_since_sql(source, snapshot);
        pg::without_moment_checks(read);
    }
    return digest;
}

std::string in_tables_since_sql(Oid table, Snapshot snapshot) {
    const Strings tables = strings_of(pg::tables_since(table, snapshot), to_piece<Oid>);
    return format("s.tableoid = ANY ('{{}}'::oid[])", join(tables, ","));
}

void consume_rows(const Target& target, Oid source, Snapshot snapshot, const RowVersions* only) {
    pg::without_moment_checks([&] {
        if (source != target.artefact(Artefact::Staging)) return delete_rows_read(source, snapshot, only);
        pg::as_role(pg::relation_owner(target.relation),
                    [&] { empty_staging_table(source, snapshot, only); });
    });
}

SQL_FUNCTION(loadguard_was_read) {
    const auto version = reinterpret_cast<ItemPointer>(PG_GETARG_POINTER(1));
    // To read that block number is to extend the table.
    if (RowsRead::current == nullptr || ItemPointerGetBlockNumberNoCheck(version) == InvalidBlockNumber)
        throw Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "only a load can call loadguard.was_read");
    return BoolGetDatum(RowsRead::current->includes(PG_GETARG_OID(0), version, PG_GETARG_BOOL(2)));
}

// Version 0.1.0's install script names this symbol.
SQL_FUNCTION(loadguard_is_in_snapshot) {
    throw Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "loadguard.is_in_snapshot no longer exists")
        .with_hint("Run ALTER EXTENSION pg_loadguard UPDATE.");
}

}  // namespace loadguard
