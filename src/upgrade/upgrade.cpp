#include "upgrade/upgrade.hpp"

#include "catalog/lost_rows.hpp"
#include "ddl/ddl_locks.hpp"
#include "ddl/views.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "pg/partition_tree.hpp"
#include "upgrade/new_shape.hpp"
#include "upgrade/old_deletes.hpp"
#include "upgrade/old_events.hpp"
#include "upgrade/old_undos.hpp"

extern "C" {
#include "catalog/namespace.h"
#include "commands/extension.h"
#include "storage/lmgr.h"
}

namespace loadguard {
namespace {

// Each keeps some thirty locks until the transaction ends, and the server's lock table is small.
constexpr int kMostTargetsPerCall = 100;

// Not the target or its staging table, whose users can carry on.
void lock_old_artefacts(const Target& target) {
    Target altered;
    for (const Artefact artefact : {Artefact::History, Artefact::Reject, Artefact::Upsert, Artefact::Delete})
        altered.artefacts[static_cast<int>(artefact)] = target.artefact(artefact);
    DdlLocks locks(altered);
    locks.for_table_change();
    locks.acquire();
}

// 0.1.0 kept no such mark, and a table without one is taken to have been emptied by a crash.
void mark_if_intact(const Target& target) {
    for (const Oid part : pg::partition_tree(target.relation, AccessShareLock)) {
        if (pg::call(get_rel_persistence, part) != RELPERSISTENCE_UNLOGGED) continue;
        bool has_rows = false;
        as_owner_of(
            part, [&] { has_rows = pg::Query(format("SELECT FROM {} LIMIT 1", only_sql(part))).has_rows(); });
        if (!has_rows) continue;
        pg::catalog("INSERT INTO loadguard.intact_targets VALUES ($1) ON CONFLICT DO NOTHING", {target.id});
        return;
    }
}

// The old one gives the same rows more slowly, so it can stay if its owner may no longer replace it.
void renew_changes_view(Target& target) {
    const Oid view = target.artefact(Artefact::Changes);
    if (!target.is_psa || view == InvalidOid) return;
    pg::attempt([&] { as_owner_of(view, [&] { define_views(target, {Artefact::Changes}); }); });
}

void upgrade_from_version_1(Target& target) {
    lock_old_artefacts(target);
    const TableDesc desc(target.relation, AccessShareLock);
    const OldLog log(target.id);
    add_new_tables_and_columns(target, desc);
    note_old_rejects(target, desc, log);
    note_old_held_changes(target, desc);
    if (!target.is_psa) {
        remember_old_deletes(target, desc, log);
        note_reopened_rejects(target, desc, log);
        note_progress_of_undos(target);
    }
    add_new_keys(target, desc);
    renew_changes_view(target);
    mark_if_intact(target);
}

void lock_and_upgrade(Target& target) {
    // In the update script, what is made here would otherwise become a member of the extension.
    const Override<bool> outside_script(creating_extension, false);
    lock_target(target.relation);
    pg::call(LockRelationOid, target.relation, AccessShareLock);
    // Another session may have done it meanwhile.
    target = require_target(target.relation);
    if (!has_old_artefacts(target)) return;
    // A load would count the rows next, as its caller, but Citus lets only one role use the shards.
    if (is_remote(target.relation)) as_owner_of(target.relation, [&] { note_lost_rows(target); });
    pg::with_scratch([&] { upgrade_from_version_1(target); });
    if (is_remote(target.relation)) as_owner_of(target.relation, [&] { adapter().place_artefacts(target); });
    store(target, "artefact_version", int64{kArtefactVersion});
}

std::optional<Error> try_upgrade(Target& target) {
    const std::optional<Error> error = pg::attempt([&] { lock_and_upgrade(target); });
    if (!error) return std::nullopt;
    return Error(error->sqlstate,
                 format("could not upgrade the artefacts of {}: {}", target.name, error->message))
        .with_detail(error->detail)
        .with_hint(format("Mend the cause, and run SELECT loadguard.upgrade_artefacts({}) by itself.",
                          pg::quote_text(target.name)));
}

// The table whose columns the statement changes, if any.
const RangeVar* table_changing_columns(const Node* statement) {
    if (IsA(statement, RenameStmt)) {
        const auto* rename = reinterpret_cast<const RenameStmt*>(statement);
        return rename->renameType == OBJECT_COLUMN ? rename->relation : nullptr;
    }
    if (!IsA(statement, AlterTableStmt)) return nullptr;
    const auto* alter = reinterpret_cast<const AlterTableStmt*>(statement);
    const auto changes_column = [](const AlterTableCmd* command) {
        return contains(std::array{AT_AddColumn, AT_DropColumn, AT_AlterColumnType}, command->subtype);
    };
    return any_of(pg::items<AlterTableCmd>(alter->cmds), changes_column) ? alter->relation : nullptr;
}

bool is_owned_by_caller(Oid relation) {
    return pg::relation_kind(relation) != '\0' && pg::call(pg::owns_relation, GetUserId(), relation);
}

std::vector<Target> own_old_targets() {
    std::vector<Target> own;
    for (const Target& target :
         find_targets("SELECT * FROM loadguard.registry WHERE artefact_version < $1 ORDER BY target_id",
                      {int64{kArtefactVersion}})) {
        if (is_owned_by_caller(target.relation)) own.push_back(target);
    }
    return own;
}

// One that fails stops no other.
void upgrade_own_targets() {
    int upgraded = 0;
    for (Target& target : own_old_targets()) {
        // Citus passes no DDL on to its workers while an extension's script runs.
        if (creating_extension && is_remote(target.relation)) continue;
        if (const std::optional<Error> error = try_upgrade(target)) {
            pg::warn(*error);
        } else if (++upgraded == kMostTargetsPerCall) {
            return;
        }
    }
}

}  // namespace

bool upgrade_artefacts(Target& target) {
    if (!has_old_artefacts(target)) return false;
    if (const std::optional<Error> error = try_upgrade(target)) throw Error(*error);
    return true;
}

void upgrade_artefacts_of(Oid relation) {
    if (std::optional<Target> target = find_target(relation)) upgrade_artefacts(*target);
}

void upgrade_before_ddl(const Node* statement) {
    const RangeVar* name = table_changing_columns(statement);
    if (name == nullptr) return;
    const Oid relation = pg::call([&] { return RangeVarGetRelid(name, NoLock, true); });
    // Citus gives no rows to any SELECT while it runs an ALTER TABLE other than a rename. The old format can
    // still be read after those.
    if (IsA(statement, AlterTableStmt) && is_remote(relation)) return;
    // The statement will refuse anyone else.
    if (is_owned_by_caller(relation)) upgrade_artefacts_of(relation);
}

SQL_FUNCTION(loadguard_upgrade_artefacts) {
    require_primary("upgrade artefacts");
    if (const Oid relation = pg::Arguments(fcinfo).relation("target")) {
        require_owner(relation);
        Target target = require_target(relation);
        upgrade_artefacts(target);
    } else {
        upgrade_own_targets();
    }
    const int64 left = count_of(own_old_targets());
    // A script shows no result, and no notice.
    if (creating_extension && left > 0) {
        pg::warn(
            Error(ERRCODE_WARNING, format("the artefacts of {} will be upgraded at the next write to each",
                                          counted(left, "target")))
                .with_hint("To do it now, run SELECT loadguard.upgrade_artefacts() until it returns 0."));
    }
    return Int64GetDatum(left);
}

}  // namespace loadguard
