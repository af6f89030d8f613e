#include "ddl/ddl_locks.hpp"

#include "ddl/dependent_views.hpp"
#include "ddl/views.hpp"
#include "pg/names.hpp"
#include "pg/partition_tree.hpp"

extern "C" {
#include "storage/lmgr.h"
}

namespace loadguard {
namespace {

// Waits for one relation, and tries the others. If one is busy, lets go of all and returns it.
std::optional<Oid> lock_all_or_none(Oid awaited, const std::vector<Oid>& relations) {
    pg::call(LockRelationOid, awaited, AccessExclusiveLock);
    std::vector<Oid> held = {awaited};
    for (const Oid relation : relations) {
        if (relation == awaited) continue;
        if (!pg::call(ConditionalLockRelationOid, relation, AccessExclusiveLock)) {
            for (const Oid locked : held) pg::call(UnlockRelationOid, locked, AccessExclusiveLock);
            return relation;
        }
        held.push_back(relation);
    }
    return std::nullopt;
}

}  // namespace

void DdlLocks::add(Oid relation) {
    if (relation != InvalidOid && !contains(relations_, relation)) relations_.push_back(relation);
}

void DdlLocks::add_partitions() {
    for (const Oid table : pg::partition_tree(target_.relation, NoLock)) add(table);
}

void DdlLocks::for_table_change() {
    add(target_.relation);
    for (const Oid artefact : target_.artefacts) add(artefact);
}

void DdlLocks::for_column_change() {
    add_partitions();
    for_table_change();
}

// Users' views are pointed at the artefact views that are made again.
void DdlLocks::for_drop_or_retype() {
    for_column_change();
    for (const Artefact view : existing_views(target_)) {
        for (const Oid reader : views_reading(target_.artefact(view))) add(reader);
    }
}

// A load that adds a column of the staging table must not wait for those who are staging for the next.
void DdlLocks::for_new_column(const std::string& name) {
    const Oid staging = target_.artefact(Artefact::Staging);
    const bool is_staged = pg::call(get_attnum, staging, name.c_str()) != InvalidAttrNumber;
    add_partitions();
    for (const Oid artefact : target_.artefacts) {
        if (artefact != staging || !is_staged) add(artefact);
    }
}

void DdlLocks::for_default() {
    add_partitions();
    add(target_.artefact(Artefact::Staging));
}

void DdlLocks::acquire() const {
    if (relations_.empty()) return;
    for (std::optional<Oid> awaited = relations_.front(); awaited; pg::check_for_interrupts())
        awaited = lock_all_or_none(*awaited, relations_);
}

}  // namespace loadguard
