#include "catalog/watch.hpp"

#include <map>

#include "catalog/artefacts.hpp"
#include "catalog/guard.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "pg/partition_tree.hpp"

extern "C" {
#include "access/heapam.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "pgstat.h"
#include "storage/lmgr.h"
}

namespace loadguard {
namespace {

struct Watcher {
    const char* name;
    const char* fires;
    const char* level;
    const char* enabled;
    char code;
};

// A statement fires only the triggers of the table that it names, so each partition has its own.
constexpr Watcher kStatements{"loadguard_watch", "BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE", "STATEMENT",
                              "ALWAYS", TRIGGER_FIRES_ALWAYS};
// A subscription fires only row triggers.
constexpr Watcher kReplicatedRows{"loadguard_watch_replica", "AFTER INSERT OR UPDATE OR DELETE", "ROW",
                                  "REPLICA", TRIGGER_FIRES_ON_REPLICA};

// By target: the transaction or subtransaction that last noted a write for this session.
std::map<int64, FullTransactionId> noted_by;

// A statement that a load has set off, and the table's count of written rows before it.
struct SideEffect {
    Oid table;
    int64 target_id;
    int64 rows_written;
};

std::vector<SideEffect>* side_effects = nullptr;

// By this session. The count only rises until the transaction ends, also for what is rolled back.
int64 rows_written_to(Oid table) {
    int64 rows = 0;
    for (const Oid part : pg::partition_tree(table, NoLock)) {
        for (const PGFunction count : {pg_stat_get_xact_tuples_inserted, pg_stat_get_xact_tuples_updated,
                                       pg_stat_get_xact_tuples_deleted})
            rows +=
                DatumGetInt64(pg::call([&] { return DirectFunctionCall1(count, ObjectIdGetDatum(part)); }));
    }
    return rows;
}

std::vector<Watcher> watchers_of(Oid table) {
    if (pg::relation_kind(table) == RELKIND_PARTITIONED_TABLE) return {kStatements};
    return {kStatements, kReplicatedRows};
}

bool has_watcher(Oid table, const Watcher& watcher) {
    return pg::call(get_trigger_oid, table, watcher.name, true) != InvalidOid;
}

bool is_in_order(Oid table, const Watcher& watcher, int64 target_id) {
    return pg::call([&] {
        Relation relation = table_open(table, NoLock);
        bool found = false;
        for (int i = 0; relation->trigdesc != nullptr && i < relation->trigdesc->numtriggers; i++) {
            const Trigger& trigger = relation->trigdesc->triggers[i];
            found =
                found || (strcmp(trigger.tgname, watcher.name) == 0 && trigger.tgenabled == watcher.code &&
                          trigger.tgnargs == 1 && strtoll(trigger.tgargs[0], nullptr, 10) == target_id);
        }
        table_close(relation, NoLock);
        return found;
    });
}

std::vector<Oid> unwatched_parts(const Target& target) {
    std::vector<Oid> parts;
    for (const Oid table : pg::partition_tree(target.relation, AccessShareLock)) {
        if (!all_of(watchers_of(table),
                    [&](const Watcher& one) { return is_in_order(table, one, target.id); }))
            parts.push_back(table);
    }
    return parts;
}

void place_watchers(Oid table, int64 target_id) {
    const std::string name = pg::qualified_name(table);
    for (const Watcher& watcher : watchers_of(table)) {
        own_ddl(format(
            "CREATE OR REPLACE TRIGGER {} {} ON {} FOR EACH {} EXECUTE FUNCTION loadguard.note_write({});"
            "ALTER TABLE ONLY {} ENABLE {} TRIGGER {}",
            watcher.name, watcher.fires, name, watcher.level, target_id, name, watcher.enabled,
            watcher.name));
    }
}

bool is_noted(int64 target_id) {
    const auto noted = noted_by.find(target_id);
    return noted != noted_by.end() &&
           FullTransactionIdFollowsOrEquals(noted->second, GetTopFullTransactionIdIfAny()) &&
           pg::call(TransactionIdIsCurrentTransactionId, XidFromFullTransactionId(noted->second));
}

// Straight into the heap, as this is on the way of every small transaction.
void note_direct_write(int64 target_id) {
    if (is_noted(target_id)) return;
    const Oid schema = pg::extension_schema();
    noted_by[target_id] = pg::call([&] {
        Relation writes = table_open(get_relname_relid("direct_writes", schema), RowExclusiveLock);
        Datum values[] = {Int64GetDatum(target_id), Int64GetDatum(1)};
        bool nulls[] = {false, false};
        simple_heap_insert(writes, heap_form_tuple(RelationGetDescr(writes), values, nulls));
        table_close(writes, NoLock);
        return GetCurrentFullTransactionId();
    });
}

}  // namespace

void watch(const Target& target, bool waits) {
    for (const Oid table : unwatched_parts(target)) {
        if (!waits && !pg::call(ConditionalLockRelationOid, table, ShareRowExclusiveLock)) return;
        const auto place = [&] {
            pg::as_role(pg::relation_owner(table), [&] { place_watchers(table, target.id); });
        };
        // This session may be using the table, or its owner may have given up the right to a trigger.
        waits ? place() : void(pg::attempt(place));
    }
}

void extend_watch(const Target& target) {
    if (has_watcher(target.relation, kStatements)) watch(target, false);
}

void remove_watch(Oid table) {
    for (const Oid part : pg::partition_tree(table, AccessShareLock)) {
        for (const Watcher& watcher : watchers_of(part)) {
            if (!has_watcher(part, watcher)) continue;
            pg::as_role(pg::relation_owner(part), [&] {
                own_ddl(format("DROP TRIGGER {} ON {}", watcher.name, pg::qualified_name(part)));
            });
        }
    }
}

void remove_idle_watches() {
    std::vector<Oid> idle;
    pg::catalog(
        "SELECT target FROM loadguard.registry JOIN pg_trigger ON tgrelid = target AND tgname = $1"
        " WHERE mode <> 'derived' AND target NOT IN (SELECT reads_target FROM loadguard.source_reads"
        "  JOIN loadguard.registry reader USING (target) WHERE reader.mode = 'derived')",
        {kStatements.name}, [&](pg::Row row) { idle.push_back(row.as_oid(0)); });
    for (const Oid table : idle)
        pg::attempt([&] { pg::with_settings({{"lock_timeout", "1ms"}}, [&] { remove_watch(table); }); });
}

std::optional<std::string> state_of_watch(const Target& target, Snapshot snapshot) {
    if (!unwatched_parts(target).empty()) return std::nullopt;
    Strings parts, triggers;
    size_t expected = 0;
    for (const Oid table : pg::partition_tree(target.relation, AccessShareLock)) {
        parts.push_back(std::to_string(table));
        expected += watchers_of(table).size();
    }
    pg::Query query(
        "SELECT xmin, concat_ws(' ', oid, xmin, (SELECT xmin FROM pg_inherits WHERE inhrelid = tgrelid)) "
        "FROM pg_trigger"
        " WHERE tgrelid = ANY ($1::oid[]) AND (tgname, tgenabled) IN (($2::name, 'A'), ($3::name, 'R')) "
        "ORDER BY oid",
        {parts, kStatements.name, kReplicatedRows.name});
    query.under(snapshot).for_each([&](pg::Row row) {
        // The transaction's snapshot is older than the lock with which it placed a trigger.
        if (!IsolationUsesXactSnapshot() ||
            !pg::call(TransactionIdIsCurrentTransactionId, DatumGetTransactionId(row.values[0])))
            triggers.push_back(row.as_text(1));
    });
    return triggers.size() == expected ? std::optional(join(triggers)) : std::nullopt;
}

bool is_within_write(Oid table) {
    const auto is_open_for_writing = [](Oid part) {
        return pg::call([&] {
            Relation relation = table_open(part, NoLock);
            const bool found =
                relation->rd_refcnt > 1 && CheckRelationLockedByMe(relation, RowExclusiveLock, false);
            table_close(relation, NoLock);
            return found;
        });
    };
    return side_effects != nullptr || any_of(pg::partition_tree(table, AccessShareLock), is_open_for_writing);
}

int64 count_direct_writes(int64 target_id, Snapshot snapshot) {
    // What this transaction writes from now on must count again.
    noted_by.erase(target_id);
    pg::Query query("SELECT sum(writes)::bigint FROM loadguard.direct_writes WHERE target_id = $1",
                    {target_id});
    int64 writes = 0;
    pg::as_extension_owner([&] { writes = query.under(snapshot).int64_value().value_or(0); });
    return writes;
}

void sum_up_direct_writes() {
    pg::catalog(
        "WITH summed AS (DELETE FROM loadguard.direct_writes WHERE ctid = ANY (ARRAY("
        "  SELECT ctid FROM loadguard.direct_writes WHERE target_id IN"
        "   (SELECT target_id FROM loadguard.direct_writes GROUP BY 1 HAVING count(*) > 100) LIMIT 100000"
        "  FOR UPDATE SKIP LOCKED)) RETURNING *)"
        " INSERT INTO loadguard.direct_writes SELECT target_id, sum(writes) FROM summed GROUP BY 1",
        {});
}

void note_erasure(const Target& target) {
    if (has_watcher(target.relation, kStatements)) note_direct_write(target.id);
}

void noting_side_effects(Action write) {
    std::vector<SideEffect> statements;
    const Override<std::vector<SideEffect>*> collecting(side_effects, &statements);
    write();
    for (const SideEffect& statement : statements) {
        if (!pgstat_track_counts || rows_written_to(statement.table) != statement.rows_written)
            note_direct_write(statement.target_id);
    }
}

SQL_FUNCTION(loadguard_note_write) {
    const auto* trigger =
        CALLED_AS_TRIGGER(fcinfo) ? reinterpret_cast<TriggerData*>(fcinfo->context) : nullptr;
    if (trigger == nullptr || trigger->tg_trigger->tgnargs != 1 ||
        (TRIGGER_FIRED_FOR_ROW(trigger->tg_event) && !TRIGGER_FIRED_AFTER(trigger->tg_event))) {
        throw Error(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED,
                    "loadguard.note_write() is only for the triggers that pg_loadguard creates");
    }
    const Oid table = RelationGetRelid(trigger->tg_relation);
    if (is_fired_by_load(table)) return PointerGetDatum(nullptr);
    const int64 target_id = strtoll(trigger->tg_trigger->tgargs[0], nullptr, 10);
    if (side_effects == nullptr || TRIGGER_FIRED_FOR_ROW(trigger->tg_event) ||
        TRIGGER_FIRED_BY_TRUNCATE(trigger->tg_event)) {
        note_direct_write(target_id);
    } else if (!any_of(*side_effects, [&](const SideEffect& known) { return known.table == table; })) {
        side_effects->push_back({table, target_id, rows_written_to(table)});
    }
    return PointerGetDatum(nullptr);
}

}  // namespace loadguard
