// The event triggers. They fire for all DDL in the database, a restore's too, and so act only on what the
// statement in hand did to a registered table.
#include "catalog/access.hpp"
#include "catalog/guard.hpp"
#include "catalog/load_log.hpp"
#include "catalog/lost_rows.hpp"
#include "catalog/watch.hpp"
#include "ddl/ddl_locks.hpp"
#include "ddl/follow_columns.hpp"
#include "ddl/follow_drop.hpp"
#include "ddl/keyed_setup.hpp"
#include "ddl/views.hpp"
#include "load/warnings.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "pg/partition_tree.hpp"
#include "table/constraints.hpp"
#include "table/identity.hpp"
#include "upgrade/old_catalog.hpp"
#include "upgrade/upgrade.hpp"

extern "C" {
#include "catalog/namespace.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "storage/lmgr.h"
#include "tcop/deparse_utility.h"
#include "utils/aclchk_internal.h"
}

namespace loadguard {
namespace {

Oid find_by_name(const RangeVar* name) {
    return pg::call([&] { return RangeVarGetRelid(name, NoLock, true); });
}

void for_each_artefact(const Target& target, Callback<void(Artefact)> visit) {
    for (const ArtefactInfo& artefact : kArtefacts) {
        if (target.artefact(artefact.artefact) != InvalidOid) visit(artefact.artefact);
    }
}

// The statement has yet to check privileges, and will refuse anyone but the owner.
std::optional<Target> find_own_target(const RangeVar* name) {
    std::optional<Target> target = find_target(find_by_name(name));
    return target && pg::call(pg::owns_relation, GetUserId(), target->relation) ? target : std::nullopt;
}

// Gives the target as it is once the locks are held.
std::optional<Target> lock_own_target(const RangeVar* name, Callback<void(DdlLocks&)> choose) {
    const std::optional<Target> target = find_own_target(name);
    if (!target) return std::nullopt;
    DdlLocks locks(*target);
    choose(locks);
    locks.acquire();
    return find_own_target(name);
}

void choose_locks(const AlterTableCmd& command, DdlLocks& locks) {
    switch (command.subtype) {
        case AT_AddColumn:
            return locks.for_new_column(reinterpret_cast<ColumnDef*>(command.def)->colname);
        case AT_DropColumn:
        case AT_AlterColumnType:
            return locks.for_drop_or_retype();
        case AT_ColumnDefault:
            return locks.for_default();
        case AT_ChangeOwner:
        case AT_EnableRowSecurity:
        case AT_DisableRowSecurity:
            return locks.for_table_change();
        default:
            return;
    }
}

// Once the table is logged, no load could tell that a crash had emptied it.
void before_set_logged(Oid table) {
    if (table == InvalidOid || is_catalog_old() || !pg::call(pg::owns_relation, GetUserId(), table)) return;
    const std::optional<Target> target = find_target(pg::partition_root(table));
    if (!target) return;
    pg::call(LockRelationOid, target->relation, ShareRowExclusiveLock);
    TargetState state = read_state(target->id);
    std::vector<Error> warnings;
    if (restart_if_emptied(target->id, {target->relation}, state)) report_restart(*target, warnings);
    for (const Error& warning : warnings) pg::warn(warning);
}

void before_alter_table(const AlterTableStmt& alter) {
    const std::vector<AlterTableCmd*> commands = pg::items<AlterTableCmd>(alter.cmds);
    if (any_of(commands, [](const AlterTableCmd* command) { return command->subtype == AT_SetLogged; }))
        pg::with_scratch([&] { before_set_logged(find_by_name(alter.relation)); });
    std::optional<Target> target = lock_own_target(alter.relation, [&](DdlLocks& locks) {
        for (const AlterTableCmd* command : commands) choose_locks(*command, locks);
    });
    if (!target) return;
    for (const AlterTableCmd* command : commands) {
        if (command->subtype == AT_DropColumn)
            release_dropped_column(*target, command->name, command->behavior);
    }
    // As in the server, a view that goes with a dropped column blocks no retype.
    for (const AlterTableCmd* command : commands) {
        if (command->subtype == AT_AlterColumnType) release_retyped_column(*target, command->name);
    }
}

void before_drop_table(const RangeVar* name, DropBehavior behavior) {
    adapter().check_drop(find_by_name(name));
    std::optional<Target> target = lock_own_target(name, [](DdlLocks& locks) { locks.for_column_change(); });
    if (target && behavior != DROP_CASCADE) drop_views(*target);
}

// GRANT takes no lock, so one on a target would race one on its artefact, as they do in a parallel restore.
void lock_grants_of(const RangeVar* name) {
    const Oid relation = find_by_name(name);
    std::optional<Target> target = find_target(relation);
    if (!target) target = find_target_of_artefact(relation);
    if (target) lock_grants(*target);
}

void before_command(Node* statement) {
    upgrade_before_ddl(statement);
    if (IsA(statement, GrantStmt)) {
        const auto* grant = reinterpret_cast<GrantStmt*>(statement);
        if (grant->objtype != OBJECT_TABLE || grant->targtype != ACL_TARGET_OBJECT) return;
        for (const RangeVar* name : pg::items<RangeVar>(grant->objects)) lock_grants_of(name);
    } else if (IsA(statement, AlterTableStmt)) {
        before_alter_table(*reinterpret_cast<AlterTableStmt*>(statement));
    } else if (IsA(statement, RenameStmt)) {
        const auto* rename = reinterpret_cast<RenameStmt*>(statement);
        if (rename->renameType == OBJECT_COLUMN)
            lock_own_target(rename->relation, [](DdlLocks& locks) { locks.for_column_change(); });
        if (rename->renameType == OBJECT_TABLE)
            lock_own_target(rename->relation, [](DdlLocks& locks) { locks.for_table_change(); });
    } else if (IsA(statement, AlterObjectSchemaStmt)) {
        const auto* move = reinterpret_cast<AlterObjectSchemaStmt*>(statement);
        if (move->objectType == OBJECT_TABLE)
            lock_own_target(move->relation, [](DdlLocks& locks) { locks.for_table_change(); });
    } else if (IsA(statement, DropStmt)) {
        const auto* drop = reinterpret_cast<DropStmt*>(statement);
        if (drop->removeType != OBJECT_TABLE) return;
        for (List* parts : pg::items<List>(drop->objects))
            before_drop_table(pg::call(makeRangeVarFromNameList, parts), drop->behavior);
    }
}

void guard_new_partition(Oid table) {
    const std::optional<Target> target = find_target(pg::partition_root(table));
    if (!target) return;
    place_guards(*target);
    extend_watch(*target);
}

void follow_detach(Oid partition) {
    remove_guards(partition);
    remove_watch(partition);
    note_departed_tables(pg::partition_tree(partition, AccessShareLock));
}

// The server lists a command again for each partition.
bool alters(const CollectedATSubcmd& subcommand, Oid table) {
    return subcommand.address.classId != RelationRelationId || subcommand.address.objectId == table;
}

void follow_retypes(Target& target, const std::vector<CollectedATSubcmd*>& subcommands) {
    std::optional<TableDesc> desc;
    std::vector<Retyping> retypings;
    for (const CollectedATSubcmd* subcommand : subcommands) {
        const auto& command = *reinterpret_cast<AlterTableCmd*>(subcommand->parsetree);
        if (command.subtype != AT_AlterColumnType || !alters(*subcommand, target.relation)) continue;
        if (!desc) desc.emplace(target.relation, NoLock);
        retypings.emplace_back(*desc, command.name,
                               reinterpret_cast<ColumnDef*>(command.def)->cooked_default);
    }
    follow_retyped_columns(target, retypings);
}

void follow_subcommand(Target& target, const AlterTableCmd& command) {
    switch (command.subtype) {
#if PG_VERSION_NUM < 160000
        case AT_AddColumnRecurse:
#endif
        case AT_AddColumn:
            return follow_added_columns(target, {reinterpret_cast<ColumnDef*>(command.def)->colname});
        case AT_ColumnDefault: {
            const TableDesc desc(target.relation, NoLock);
            return copy_staging_default(target, desc, desc.position_of(command.name));
        }
        case AT_ChangeOwner:
            return for_each_artefact(target, [&](Artefact artefact) { mirror_owner(target, artefact); });
        case AT_EnableRowSecurity:
        case AT_DisableRowSecurity:
            return for_each_artefact(target, [&](Artefact artefact) { mirror_access(target, artefact); });
        default:
            return;
    }
}

void follow_alter_table(const CollectedCommand& collected) {
    const Oid table = collected.d.alterTable.objectId;
    std::optional<Target> target = find_target(table);
    bool changes_columns = false;
    const std::vector<CollectedATSubcmd*> subcommands =
        pg::items<CollectedATSubcmd>(collected.d.alterTable.subcmds);
    if (target) pg::with_scratch([&] { follow_retypes(*target, subcommands); });
    for (const CollectedATSubcmd* subcommand : subcommands) {
        const auto& command = *reinterpret_cast<AlterTableCmd*>(subcommand->parsetree);
        if (command.subtype == AT_AttachPartition) guard_new_partition(table);
        if (command.subtype == AT_DetachPartition || command.subtype == AT_DetachPartitionFinalize)
            follow_detach(find_by_name(reinterpret_cast<PartitionCmd*>(command.def)->name));
        if (!target || !alters(*subcommand, table)) continue;
        pg::with_scratch([&] { follow_subcommand(*target, command); });
        changes_columns = changes_columns || (command.def != nullptr && IsA(command.def, ColumnDef));
    }
    if (target && (changes_columns || has_views_set_aside(*target))) restore_views(*target);
}

void follow_table_name(Target& target, bool renamed) {
    const std::string before = target.name;
    store(target, "table_name", pg::qualified_name(target.relation));
    rename_in_log(target.id, target.name);
    follow_source_name(before, target.name);
    place_artefacts(target, renamed);
}

void follow_renamed_schema(const std::string& before, const std::string& after) {
    const std::vector<pg::Param> prefixes = {pg::quote_name(before) + ".", pg::quote_name(after) + "."};
    const auto follow = [&](const char* table, const char* column) {
        const std::string sql =
            format("UPDATE loadguard.{} SET {} = $2 || substr({}, length($1) + 1) WHERE starts_with({}, $1)",
                   table, column, column, column);
        pg::catalog(sql.c_str(), prefixes);
    };
    for (const char* column : {"table_name", "source", "delete_source"}) follow("registry", column);
    if (!is_catalog_old()) {
        follow("registry", "consume_table");
        follow("target_checks", "check_view");
    }
    pg::catalog("UPDATE loadguard.registry SET artefact_schema = $2 WHERE artefact_schema = $1",
                {before, after});
    pg::catalog(
        "UPDATE loadguard.loads l SET table_name = r.table_name FROM loadguard.registry r"
        " WHERE r.target_id = l.target_id AND starts_with(l.table_name, $1)",
        {prefixes[0]});
}

void follow_moved_table(Oid table, Oid old_schema, const std::string& old_name) {
    follow_relation_name(
        format("{}.{}", pg::quote_name(pg::schema_name(old_schema)), pg::quote_name(old_name)),
        pg::qualified_name(table));
}

void follow_rename(const RenameStmt& rename, const ObjectAddress& address) {
    if (rename.renameType == OBJECT_SCHEMA) return follow_renamed_schema(rename.subname, rename.newname);
    if (address.classId != RelationRelationId) return;
    std::optional<Target> target = find_target(address.objectId);
    if (address.objectSubId == 0) {
        adapter().check_rename(address.objectId);
        follow_moved_table(address.objectId, pg::relation_schema(address.objectId), rename.relation->relname);
        if (target) follow_table_name(*target, true);
        return;
    }
    if (target) follow_renamed_column(*target, rename.subname, rename.newname);
    for (Target& psa : find_targets("SELECT * FROM loadguard.registry WHERE kind = 'psa' AND source = $1",
                                    {pg::qualified_name(address.objectId)})) {
        pg::with_scratch([&] { follow_renamed_landing_column(psa, rename.subname, rename.newname); });
    }
}

void follow_grant(const InternalGrant& grant) {
    if (grant.objtype != OBJECT_TABLE) return;
    // CASCADE can take privileges from roles that the statement does not name.
    const std::vector<Oid> roles =
        grant.behavior == DROP_CASCADE ? std::vector<Oid>{} : pg::oids(grant.grantees);
    const Strings tables = strings_of(pg::oids(grant.objects), [](Oid id) { return std::to_string(id); });
    for (const Target& target :
         find_targets("SELECT * FROM loadguard.registry WHERE target = ANY ($1::oid[])", {tables})) {
        for_each_artefact(target, [&](Artefact artefact) { mirror_grants(target, artefact, roles); });
    }
}

void follow_domain_default(Oid domain) {
    for (const Target& target :
         find_targets("SELECT * FROM loadguard.registry WHERE staging_table IS NOT NULL AND EXISTS (SELECT "
                      "FROM pg_attribute"
                      " WHERE attrelid = target AND atttypid = $1::oid AND NOT atthasdef) ORDER BY target_id",
                      {std::to_string(domain)})) {
        DdlLocks locks(target);
        locks.for_default();
        locks.acquire();
        pg::with_scratch([&] {
            const TableDesc desc(target.relation, NoLock);
            for (int position = 0; position < desc.width(); position++) {
                if (desc.columns[position].type == domain) copy_staging_default(target, desc, position);
            }
        });
    }
}

void follow(const CollectedCommand& command) {
    if (command.type == SCT_AlterTable) return follow_alter_table(command);
    if (command.type == SCT_Grant) return follow_grant(*command.d.grant.istmt);
    if (command.type != SCT_Simple) return;
    const ObjectAddress& address = command.d.simple.address;
    if (IsA(command.parsetree, RenameStmt))
        return follow_rename(*reinterpret_cast<RenameStmt*>(command.parsetree), address);
    constexpr char kSetsDefault = 'T';
    if (IsA(command.parsetree, AlterDomainStmt) &&
        reinterpret_cast<AlterDomainStmt*>(command.parsetree)->subtype == kSetsDefault)
        return follow_domain_default(address.objectId);
    if (address.classId != RelationRelationId) return;
    if (IsA(command.parsetree, CreateStmt) &&
        reinterpret_cast<CreateStmt*>(command.parsetree)->partbound != nullptr) {
        guard_new_partition(address.objectId);
    } else if (IsA(command.parsetree, AlterObjectSchemaStmt)) {
        follow_moved_table(address.objectId, command.d.simple.secondaryObject.objectId,
                           pg::relation_name(address.objectId));
        if (std::optional<Target> target = find_target(address.objectId)) follow_table_name(*target, false);
    }
}

void after_command() {
    std::vector<const CollectedCommand*> commands;
    pg::Query("SELECT command FROM pg_event_trigger_ddl_commands()").for_each([&](pg::Row row) {
        commands.push_back(reinterpret_cast<CollectedCommand*>(DatumGetPointer(row.values[0])));
    });
    for (const CollectedCommand* command : commands) follow(*command);
}

}  // namespace

SQL_FUNCTION(loadguard_follow_ddl) {
    if (!CALLED_AS_EVENT_TRIGGER(fcinfo)) {
        throw Error(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED,
                    "loadguard.follow_ddl() must be called as an event trigger");
    }
    if (is_own_ddl_running() || creating_extension) PG_RETURN_VOID();
    const auto* trigger = reinterpret_cast<EventTriggerData*>(fcinfo->context);
    const std::string_view event = trigger->event;
    if (event == "ddl_command_start") before_command(trigger->parsetree);
    if (event == "sql_drop") follow_drops();
    if (event == "ddl_command_end") after_command();
    PG_RETURN_VOID();
}

}  // namespace loadguard
