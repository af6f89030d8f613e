#include "commands/past_load.hpp"

#include "catalog/column_changes.hpp"
#include "load/driver.hpp"
#include "load/holding.hpp"
#include "pg/names.hpp"
#include "upgrade/upgrade.hpp"

extern "C" {
#include "storage/lmgr.h"
}

namespace loadguard {
namespace {

void read_load(const char* select, int64 load_id, Snapshot snapshot, pg::RowCallback read) {
    pg::Query query(format("{} WHERE load_id = $1", select), {load_id});
    bool exists = false;
    pg::as_extension_owner([&] { exists = query.under(snapshot).for_each(read) > 0; });
    if (exists) return;
    throw Error(ERRCODE_UNDEFINED_OBJECT, format("load {} does not exist", load_id))
        .with_hint("Find its load_id in loadguard.load_log.");
}

Error no_longer_held(const PastLoad& load) {
    std::optional<int64> applied, approved;
    const std::string sql = format(
        "SELECT load_id, of_load_id FROM loadguard.loads l WHERE target_id = $1 AND ended_at > $2"
        " AND status = 'succeeded' AND action <> 'erase' AND NOT {} ORDER BY ended_at LIMIT 1",
        kIsIdleRetrySql);
    pg::catalog(sql.c_str(), {load.target.id, pg::Param::instant(load.ended_at)}, [&](pg::Row row) {
        applied = row.as_int64(0);
        approved = row.optional_int64(1);
    });
    if (applied && approved && holder_of(*approved) == load.id) {
        return refusal(format("{} has been approved already, as load {}", load.label(), *applied),
                       format("See its change with loadguard.diff({}).", *applied));
    }
    if (applied) {
        return refusal(format("{} is stale: load {} has applied since", load.label(), *applied),
                       "Load again, and review that.");
    }
    return refusal(format("the change of {} is not held", load.label()),
                   "Only the latest aborted load and the latest dry run are. Load again, and review that.");
}

}  // namespace

Target readable_target(Oid relation) {
    require_privileges(relation, ACL_SELECT);
    pg::call(LockRelationOid, relation, AccessShareLock);
    return require_target(relation);
}

Error refusal(const std::string& message, const std::string& hint) {
    return Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message).with_hint(hint);
}

Oid table_of_load(int64 load_id, Snapshot snapshot) {
    Oid relation = InvalidOid;
    read_load("SELECT target FROM loadguard.loads LEFT JOIN loadguard.registry USING (target_id)", load_id,
              snapshot, [&](pg::Row row) { relation = row.as_oid(0); });
    if (relation != InvalidOid) return relation;
    throw refusal(format("the table of load {} has been dropped or unregistered since", load_id),
                  "Read its history table, if that was kept.");
}

PastLoad::PastLoad(int64 load_id, Snapshot snapshot)
    : target(readable_target(table_of_load(load_id, snapshot))),
      named_id(load_id),
      id(holder_of(load_id, snapshot)) {
    const auto read = [&](pg::Row row) {
        status = row.as_text(0);
        action = row.as_text(1);
        ended_at = row.optional_int64(2).value_or(0);
        stamped_at = row.optional_int64(3).value_or(0);
        before = {row.optional_int64(4).value_or(DT_NOBEGIN),
                  row.optional_text(5),
                  {},
                  DT_NOBEGIN,
                  row.as_int64(16)};
        if (!row.nulls[17])
            after = {row.as_int64(17), row.optional_text(18), {}, DT_NOBEGIN, before.generation};
        is_purged = row.as_bool(19);
        mode = row.as_text(20);
        counts = {row.as_int64(6),  row.as_int64(7),  row.as_int64(8),  row.as_int64(9),  row.as_int64(10),
                  row.as_int64(11), row.as_int64(12), row.as_int64(13), row.as_int64(14), row.as_int64(15)};
    };
    read_load(
        "SELECT status, action, ended_at, stamped_at, bookmark_before, watermark_before,"
        " rows_staged, rows_inserted, rows_updated, rows_deleted, rows_unchanged, rows_rejected,"
        " target_rows, upsert_base, delete_base, rows_stale, generation, bookmark_after, watermark_after,"
        " is_purged, mode FROM loadguard.loads",
        id, snapshot, read);
}

PastLoad load_to_steer(int64 load_id) {
    const Oid relation = table_of_load(load_id);
    require_privileges(relation, ACL_SELECT);
    lock_for_load(relation);
    upgrade_artefacts_of(relation);
    PastLoad load(load_id);
    unlock_for_load(relation);
    return load;
}

Strings PastLoad::known_columns(const TableDesc& desc, const Strings& names) const {
    Strings added;
    for (const AddedColumn& column : added_columns(target.id)) {
        if (column.added_at > ended_at) added.push_back(column.name);
    }
    Strings known;
    for (const std::string& name : desc.names()) {
        if (contains(names, name) && !contains(added, name) && !is_row_column(name)) known.push_back(name);
    }
    return known;
}

Request steered_request(const PastLoad& load, Purpose purpose, Steering& steering) {
    Request request;
    request.target = load.target.relation;
    request.purpose = purpose;
    request.force = true;
    request.steering = &steering;
    return request;
}

HeldChange require_held(const PastLoad& load, Identity identity, Snapshot snapshot) {
    const std::optional<HeldChange> held = read_held(load.id, snapshot);
    if (!held) throw no_longer_held(load);
    if (held->key != load.target.key)
        throw refusal(format("{} was compared by another key", load.label()), "Load again, and review that.");
    const Counts& counts = load.counts;
    if (rows_of_load(load.target, Artefact::Upsert, load.id, identity, snapshot) !=
            counts.inserted + counts.updated ||
        rows_of_load(load.target, Artefact::Delete, load.id, identity, snapshot) != counts.deleted) {
        throw refusal(format("the held change of {} is no longer complete", load.label()),
                      "Load again, and review that.")
            .with_detail("Retyping a column, erasing and deleting by hand all remove held rows.");
    }
    return *held;
}

void require_held_rejects(const PastLoad& load, const HeldChange& held, Snapshot snapshot) {
    if (rows_of_load(load.target, Artefact::Reject, load.id, as_owner_of, snapshot) == held.reject_rows)
        return;
    throw refusal(format("some rejects of {} have been removed", load.label()),
                  "Load again, and review that.");
}

InsertedRows PastLoad::inserted_rows() const {
    InsertedRows rows{id, std::nullopt};
    if (is_held()) return rows;
    // Only a hint. Ids follow the order of the stamps, but for loads that waited for their turn together.
    pg::catalog(
        "SELECT min(load_id) FROM (SELECT load_id FROM loadguard.loads WHERE target_id = $1"
        " AND stamped_at > $2 ORDER BY stamped_at LIMIT 100) later",
        {target.id, pg::Param::instant(stamped_at)},
        [&](pg::Row row) { rows.first_later_load = row.optional_int64(0); });
    return rows;
}

void require_same_key(const PastLoad& load) {
    if (load.counts.updated == 0 || !has_key_changed_since(load.target.id, load.ended_at)) return;
    throw refusal(format("{} was compared by another key", load.label()),
                  format("The versions that it replaced are in {}, with ended_by_load_id = {}.",
                         load.target.artefact_name(Artefact::History), load.id));
}

bool may_be_purged(const PastLoad& load) {
    return history_purged_until(load.target.id).value_or(DT_NOBEGIN) >= load.stamped_at;
}

}  // namespace loadguard
