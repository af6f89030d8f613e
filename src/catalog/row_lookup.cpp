#include "catalog/row_lookup.hpp"

#include "pg/names.hpp"

extern "C" {
#include "access/genam.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "access/xact.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
}

namespace loadguard {
namespace {

HeapTuple fetch_by_key(Relation table, Oid index_id, const pg::Param& key) {
    Relation index = index_open(index_id, AccessShareLock);
    ScanKeyData condition;
    ScanKeyInit(&condition, index->rd_index->indkey.values[0], BTEqualStrategyNumber,
                key.type == INT8OID ? F_INT8EQ : F_OIDEQ, key.value);
    SysScanDesc scan = systable_beginscan(table, index_id, true, GetActiveSnapshot(), 1, &condition);
    HeapTuple row = heap_copytuple(systable_getnext(scan));
    systable_endscan(scan);
    index_close(index, NoLock);
    return row;
}

}  // namespace

Oid extension_relation(const char* name) { return pg::call(get_relname_relid, name, pg::extension_schema()); }

Error catalog_is_outdated() {
    return Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "pg_loadguard's library is newer than its catalog")
        .with_hint("Run ALTER EXTENSION pg_loadguard UPDATE.");
}

bool look_up_row(const RowIndex& rows, const pg::Param& key, Snapshot snapshot,
                 Callback<void(TupleDesc, pg::Row)> visit) {
    pg::call(CommandCounterIncrement);
    const Oid table_id = extension_relation(rows.table);
    if (table_id == InvalidOid) throw catalog_is_outdated();
    // The lock comes first: the index, and the snapshot, must be from after any rewrite that it waits for.
    Relation table = pg::call(table_open, table_id, AccessShareLock);
    pg::call([&] { PushCopiedSnapshot(snapshot != nullptr ? snapshot : GetLatestSnapshot()); });
    HeapTuple tuple = pg::call(fetch_by_key, table, extension_relation(rows.index), key);
    if (tuple != nullptr) {
        const pg::Row row = pg::Row::allocate(RelationGetNumberOfAttributes(table));
        pg::call(heap_deform_tuple, tuple, RelationGetDescr(table), row.values, row.nulls);
        visit(RelationGetDescr(table), row);
    }
    pg::call(PopActiveSnapshot);
    pg::call(table_close, table, NoLock);
    return tuple != nullptr;
}

bool has_row(const RowIndex& rows, const pg::Param& key, Snapshot snapshot) {
    return look_up_row(rows, key, snapshot, [](TupleDesc, pg::Row) {});
}

}  // namespace loadguard
