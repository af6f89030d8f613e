#include "catalog/guard.hpp"

#include "catalog/artefacts.hpp"
#include "catalog/watch.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "pg/partition_tree.hpp"

extern "C" {
#include "commands/trigger.h"
}

namespace loadguard {
namespace {

Oid table_being_written = InvalidOid;
// How many triggers were running when that began.
int depth_of_write = 0;

int trigger_depth() { return DatumGetInt32(pg_trigger_depth(nullptr)); }

struct Guard {
    const char* name;
    const char* events;
    const char* level;
};

// Per row, so that a foreign key's action on the table is refused only if it finds a row.
constexpr Guard kProtectRows{"loadguard_protect", "AFTER INSERT OR UPDATE OR DELETE", "ROW"};
constexpr Guard kProtectTable{"loadguard_protect_truncate", "BEFORE TRUNCATE", "STATEMENT"};
// Two, as Citus disables a trigger on the shards if it is also for TRUNCATE.
constexpr Guard kInsertOnly{"loadguard_insert_only", "BEFORE UPDATE OR DELETE", "STATEMENT"};
constexpr Guard kNoTruncate{"loadguard_insert_only_truncate", "BEFORE TRUNCATE", "STATEMENT"};

void set_guard(Oid root, Oid table, const Guard& guard, bool wanted) {
    if (wanted == (pg::call(get_trigger_oid, table, guard.name, true) != InvalidOid)) return;
    const std::string name = pg::qualified_name(table);
    if (!wanted) return own_ddl(format("DROP TRIGGER {} ON {}", guard.name, name));
    // A shard is not the table that it belongs to, so its trigger lets any load pass.
    const std::string loaded = is_remote(root) ? "-" : pg::qualified_name(root);
    own_ddl(
        format("CREATE TRIGGER {} {} ON {} FOR EACH {} WHEN (NOT loadguard.is_loading({}::regclass))"
               " EXECUTE FUNCTION loadguard.refuse_write()",
               guard.name, guard.events, name, guard.level, pg::quote_text(loaded)));
}

void set_guards(Oid root, bool protect, bool insert_only) {
    const auto set_all = [&] {
        // The server copies row triggers to partitions, but not statement triggers.
        set_guard(root, root, kProtectRows, protect);
        for (const Oid table : pg::partition_tree(root, AccessShareLock)) {
            set_guard(root, table, kProtectTable, protect && !insert_only);
            set_guard(root, table, kInsertOnly, insert_only);
            set_guard(root, table, kNoTruncate, insert_only);
        }
    };
    adapter().creating_triggers(set_all);
}

}  // namespace

void place_guards(const Target& target) { set_guards(target.relation, target.protect, target.is_psa); }

void remove_guards(Oid table) { set_guards(table, false, false); }

void writing_to(Oid table, Action action) {
    const Override<Oid> writing(table_being_written, table);
    const Override<int> depth(depth_of_write, trigger_depth());
    noting_side_effects(action);
}

bool is_fired_by_load(Oid table) {
    return table_being_written != InvalidOid && trigger_depth() == depth_of_write + 1 &&
           (table == table_being_written || pg::partition_root(table) == table_being_written);
}

SQL_FUNCTION(loadguard_is_loading) {
    const Oid table = PG_GETARG_OID(0);
    return BoolGetDatum(table_being_written != InvalidOid &&
                        (table == InvalidOid || table == table_being_written));
}

SQL_FUNCTION(loadguard_refuse_write) {
    if (!CALLED_AS_TRIGGER(fcinfo)) {
        throw Error(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED,
                    "loadguard.refuse_write() must be called as a trigger");
    }
    const auto* trigger = reinterpret_cast<TriggerData*>(fcinfo->context);
    const std::string table = pg::qualified_name(RelationGetRelid(trigger->tg_relation));
    // On a shard the name has Citus's suffix.
    if (std::string_view(trigger->tg_trigger->tgname).rfind(kInsertOnly.name, 0) == 0) {
        throw Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                    format("{} is a Persistent Staging Area, and is insert-only", table))
            .with_hint("Load a newer record, or a delete record, for the key.");
    }
    throw Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                format("{} is protected: only loads may write to it", table))
        .with_hint("Load the change, or register the table with protect => false.");
}

}  // namespace loadguard
