#include "steer/past_load.hpp"

#include "load/holding.hpp"
#include "log/column_changes.hpp"
#include "pg/names.hpp"
#include "setup/version_queries.hpp"

extern "C" {
#include "storage/lmgr.h"
}

namespace loadguard {
namespace {

Error no_longer_held(const PastLoad& load) {
    std::optional<int64> applied;
    bool was_approved = false;
    pg::catalog(
        "SELECT load_id, of_load_id = $2 FROM loadguard.loads WHERE target_id = $1 AND ended_at > $3"
        " AND status = 'succeeded' AND action <> 'erase' ORDER BY ended_at LIMIT 1",
        {load.target.id, load.id, pg::Param::instant(load.ended_at)}, [&](pg::Row row) {
            applied = row.as_int64(0);
            was_approved = row.as_bool(1);
        });
    if (applied && was_approved) {
        return refusal(format("{} has been approved already, as load {}", load.label(), *applied),
                       format("See its change with loadguard.diff({}).", *applied));
    }
    if (applied) {
        return refusal(format("{} is stale: load {} has applied since", load.label(), *applied),
                       "Load again, and review that.");
    }
    return refusal(format("the change of {} is not held", load.label()),
                   "Only the latest aborted load and the latest dry run are, unless they need new columns.");
}

int64 rows_inserted_by(const PastLoad& load) {
    return load.target.is_psa ? load.changes() : load.counts.inserted;
}

// Of a version aliased as t, with the load as $1. An update leaves row_inserted_at behind.
const char* is_inserted_sql(const PastLoad& load) {
    return load.target.is_psa ? "t.row_load_id = $1"
                              : "t.row_load_id = $1 AND t.row_inserted_at >= t.row_updated_at";
}

void select_into(const PastLoad& load, Snapshot snapshot, pg::Query& query, pg::RowStore& rows) {
    pg::as_role(pg::relation_owner(load.target.relation), [&] { query.under(snapshot).into(rows); });
}

void find_in_noted_blocks(const PastLoad& load, const Shape& shape, Snapshot snapshot, pg::RowStore& rows) {
    pg::RowStore blocks({{"block", INT8OID}});
    pg::catalog("SELECT unnest(inserted_blocks) FROM loadguard.loads WHERE load_id = $1", {load.id},
                [&](pg::Row row) { blocks.add(row); });
    if (blocks.empty()) return;
    pg::Query query(format("SELECT t.* FROM blocks b, LATERAL (SELECT * FROM {} t WHERE t.ctid > "
                           "format('(%s,0)', b.block)::tid"
                           " AND t.ctid < format('(%s,0)', b.block + 1)::tid AND {} OFFSET 0) t",
                           only_sql(shape.id), is_inserted_sql(load)),
                    {load.id});
    select_into(load, snapshot, query.with("blocks", blocks).planned(pg::Planning::ByTupleId), rows);
}

// The first of those that the log still has.
std::optional<int64> first_later_load(const PastLoad& load) {
    std::optional<int64> first;
    pg::catalog("SELECT min(load_id) FROM loadguard.loads WHERE target_id = $1 AND stamped_at > $2",
                {load.target.id, pg::Param::instant(load.stamped_at)},
                [&](pg::Row row) { first = row.optional_int64(0); });
    return first;
}

// Stops once the store has as many rows as expected.
void find_in_history(const PastLoad& load, const Shape& shape, std::optional<int64> ended_from,
                     Snapshot snapshot, pg::RowStore& rows) {
    const int64 missing = rows_inserted_by(load) - rows.size();
    if (!ended_from || load.target.is_psa || missing <= 0) return;
    pg::Query query(format("SELECT {} FROM {} t WHERE t._lg_ended_load >= $2 AND {} LIMIT $3",
                           shape.column_list(all_columns(shape)), history_rows_sql(load.target, shape),
                           is_inserted_sql(load)),
                    {load.id, ended_from, missing});
    select_into(load, snapshot, query.planned(pg::Planning::ByIndex), rows);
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

PastLoad::PastLoad(int64 load_id, Snapshot snapshot) : id(load_id) {
    Oid relation = InvalidOid;
    const auto read = [&](pg::Row row) {
        relation = row.as_oid(0);
        status = row.as_text(1);
        action = row.as_text(2);
        ended_at = row.optional_int64(3).value_or(0);
        stamped_at = row.optional_int64(4).value_or(0);
        bookmark_before = row.optional_int64(5).value_or(DT_NOBEGIN);
        watermark_before = row.optional_text(6);
        counts = {row.as_int64(7),  row.as_int64(8),  row.as_int64(9),  row.as_int64(10), row.as_int64(11),
                  row.as_int64(12), row.as_int64(13), row.as_int64(14), row.as_int64(15)};
    };
    pg::as_extension_owner([&] {
        pg::Query(
            "SELECT r.target, status, action, ended_at, stamped_at, bookmark_before, watermark_before,"
            " rows_staged, rows_inserted, rows_updated, rows_deleted, rows_unchanged, rows_rejected,"
            " target_rows, upsert_base, delete_base"
            " FROM loadguard.loads LEFT JOIN loadguard.registry r USING (target_id) WHERE load_id = $1",
            {load_id})
            .under(snapshot)
            .for_each(read);
    });
    if (status.empty()) {
        throw Error(ERRCODE_UNDEFINED_OBJECT, format("load {} does not exist", load_id))
            .with_hint("Find its load_id in loadguard.load_log.");
    }
    if (relation == InvalidOid) {
        throw refusal(format("the table of load {} has been dropped or unregistered since", load_id),
                      "Read its history table, if that was kept.");
    }
    target = readable_target(relation);
}

Positions PastLoad::known_columns(const Shape& shape, const Strings& names) const {
    const Strings added = columns_added_since(target.id, ended_at);
    Positions known;
    for (const int position : all_columns(shape)) {
        const std::string& name = shape.columns[position].name;
        if (contains(names, name) && !contains(added, name) && !is_row_column(name))
            known.push_back(position);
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

HeldChange require_held(const PastLoad& load, Snapshot snapshot) {
    const std::optional<HeldChange> held = read_held(load.id, snapshot);
    if (!held) throw no_longer_held(load);
    if (held->key != load.target.key)
        throw refusal(format("{} was compared by another key", load.label()), "Load again, and review that.");
    const Counts& counts = load.counts;
    if (rows_of_load(load.target, Artefact::Upsert, load.id, snapshot) != counts.inserted + counts.updated ||
        rows_of_load(load.target, Artefact::Delete, load.id, snapshot) != counts.deleted) {
        throw refusal(format("the held change of {} is no longer complete", load.label()),
                      "Load again, and review that.")
            .with_detail("Retyping a column, erasing and deleting by hand all remove held rows.");
    }
    return *held;
}

bool find_inserted(const PastLoad& load, const Shape& shape, Snapshot snapshot, pg::RowStore& rows) {
    const int64 expected = rows_inserted_by(load);
    if (expected == 0) return true;
    find_in_noted_blocks(load, shape, snapshot, rows);
    if (rows.size() >= expected) return true;
    find_in_history(load, shape, first_later_load(load), snapshot, rows);
    if (rows.size() >= expected) return true;

    // The load was large, or rows have moved or gone.
    rows.clear();
    pg::Query scan(format("SELECT * FROM {} t WHERE {}", only_sql(shape.id), is_inserted_sql(load)),
                   {load.id});
    select_into(load, snapshot, scan, rows);
    find_in_history(load, shape, 0, snapshot, rows);
    return rows.size() >= expected;
}

bool may_be_purged(const PastLoad& load) {
    return history_purged_until(load.target.id).value_or(DT_NOBEGIN) >= load.stamped_at;
}

}  // namespace loadguard
