#include "source/consumed_source.hpp"

#include "pg/lock_kind.hpp"
#include "pg/moment.hpp"
#include "pg/names.hpp"
#include "source/consume.hpp"
#include "source/unpacked_source.hpp"

extern "C" {
#include "catalog/pg_extension.h"
#include "nodes/nodeFuncs.h"
#include "storage/lmgr.h"
}

namespace loadguard {
namespace {

void require_table(Oid relation) {
    const char kind = pg::relation_kind(relation);
    if (kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE) return;
    throw Error(ERRCODE_WRONG_OBJECT_TYPE,
                format("cannot consume {}, as it is not a table", pg::qualified_name(relation)))
        .with_hint(format("Only in a table can exactly the rows read be deleted. {}",
                          kind == RELKIND_VIEW
                              ? "Name the table under the view as consume_table, or register with "
                                "consume_source => false."
                              : "Register with consume_source => false."));
}

void require_view(const Target& target, Oid source) {
    if (pg::relation_kind(source) == RELKIND_VIEW) return;
    throw Error(ERRCODE_WRONG_OBJECT_TYPE, format("consume_table needs a view as the source, and {} is none",
                                                  pg::qualified_name(source)))
        .with_hint(format("A table is consumed with consume_source => true. To unset consume_table, call "
                          "loadguard.reset_option({}, 'consume_table').",
                          pg::quote_text(target.name)));
}

FilteredTable rows_to_consume(const Target& target, Oid source) {
    target.consume_table.empty() ? require_table(source) : require_view(target, source);
    std::optional<Column> payload;
    // Without a payload_column, payload_table is for files.
    if (!target.payload_table.empty() && !target.payload_column.empty()) {
        pg::with_scratch([&] {
            const TableDesc desc(source, NoLock);
            payload = desc.columns[payload_column_of(target, desc)];
        });
    }
    return {source, payload ? &*payload : nullptr};
}

void require_named(const Target& target, Oid view, Oid table) {
    if (table == pg::find_relation(target.consume_table)) return;
    throw Error(ERRCODE_WRONG_OBJECT_TYPE,
                format("cannot consume {} through {}, which reads {}", target.consume_table,
                       pg::qualified_name(view), pg::qualified_name(table)))
        .with_hint(
            format("Name the table under the view with {}.", target.register_call("consume_table => ...")));
}

Oid find_shared_landing(const Target& target) {
    const bool may_be_shared = !target.consume_table.empty() || !target.payload_table.empty();
    return may_be_shared ? find_consumed_table(target) : InvalidOid;
}

}  // namespace

ConsumedSource::ConsumedSource(const Target& target, Oid source)
    : rows_(rows_to_consume(target, source)), payload_table_(target) {
    if (table() != source) {
        require_named(target, source, table());
        require_table(table());
        // The view's owner lends it to those who read the view, but not to those who delete from the table.
        require_privileges(table(), ACL_SELECT);
    }
    adapter().require_consumable(target, table());
}

void ConsumedSource::for_each(Snapshot snapshot, Checksums checksums,
                              Callback<void(const ConsumedRow&)> visit) const {
    pg::Query query(
        format("SELECT s.tableoid, s.ctid, {} FROM {}{} s WHERE {}",
               checksums == Checksums::With ? "loadguard.checksum(ROW(s.*)), age(s.xmin)" : "0, 0",
               rows_.with_children ? "" : "ONLY ", pg::qualified_name(table()),
               in_tables_since_sql(table(), snapshot)));
    query.extended(rows_.filter, rows_.column).under(snapshot).planned(pg::Planning::Source);
    const Oid payload_type =
        rows_.column != nullptr ? pg::call([&] { return getBaseType(exprType(rows_.column)); }) : InvalidOid;
    pg::without_moment_checks([&] {
        query.for_each([&](pg::Row row) {
            const PayloadTable::Owner owner =
                rows_.column != nullptr ? payload_table_.owner_of(row.values[4], row.nulls[4], payload_type)
                                        : PayloadTable::Owner::This;
            if (owner == PayloadTable::Owner::Another) return;
            visit({row.as_oid(0), row.as_tid(1), owner == PayloadTable::Owner::Nobody, row.values[2],
                   DatumGetInt32(row.values[3])});
        });
    });
}

Oid find_consumed_table(const Target& target) {
    if (!target.consume_source) return InvalidOid;
    const std::string& name = target.consume_table.empty() ? target.source : target.consume_table;
    return name.empty() ? target.artefact(Artefact::Staging) : pg::find_relation(name);
}

void lock_shared_landing(const Target& target) {
    if (const Oid landing = find_shared_landing(target))
        pg::call(LockDatabaseObject, ExtensionRelationId, landing, pg::kLandingLock, ExclusiveLock);
}

void unlock_shared_landing(const Target& target) {
    if (const Oid landing = find_shared_landing(target))
        pg::call(UnlockDatabaseObject, ExtensionRelationId, landing, pg::kLandingLock, ExclusiveLock);
}

}  // namespace loadguard
