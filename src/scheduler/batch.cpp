#include "scheduler/batch.hpp"

#include "pg/function.hpp"
#include "pg/names.hpp"
#include "scheduler/dispatcher.hpp"
#include "scheduler/process.hpp"
#include "scheduler/queue.hpp"
#include "upgrade/old_catalog.hpp"

extern "C" {
#include "utils/array.h"
}

namespace loadguard {
namespace {

std::vector<Oid> tables_in(Datum array) {
    Datum* elements = nullptr;
    bool* nulls = nullptr;
    int count = 0;
    pg::call([&] {
        deconstruct_array(DatumGetArrayTypeP(array), REGCLASSOID, sizeof(Oid), true, TYPALIGN_INT, &elements,
                          &nulls, &count);
    });
    if (count == 0) {
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE, "targets is empty")
            .with_hint("Name at least one table.");
    }
    std::vector<Oid> tables;
    for (int i = 0; i < count; i++) {
        if (nulls[i]) {
            throw Error(ERRCODE_NULL_VALUE_NOT_ALLOWED, "targets must not contain NULL")
                .with_hint("Remove the NULL from the array.");
        }
        tables.push_back(DatumGetObjectId(elements[i]));
        if (pg::relation_kind(tables.back()) == '\0') {
            throw Error(ERRCODE_UNDEFINED_TABLE,
                        format("relation with OID {}, given in targets, does not exist", tables.back()));
        }
    }
    return tables;
}

std::vector<Oid> tables_registered_by(const std::string& role) {
    std::vector<Oid> tables;
    pg::catalog("SELECT target FROM loadguard.registry WHERE registered_by = $1 ORDER BY target_id", {role},
                [&](pg::Row row) { tables.push_back(row.as_oid(0)); });
    if (!tables.empty()) return tables;
    throw Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                format("role \"{}\" has registered no tables", role))
        .with_hint(
            "Call enqueue_all as the role in loadguard.targets.registered_by, or name the tables in "
            "loadguard.enqueue(...).");
}

Datum enqueue(const std::vector<Oid>& tables, QueuedBy origin, const pg::Arguments& arguments) {
    const BatchOptions options{pg::role_name(GetUserId()), origin, arguments.flag("stop_on_failure")};
    require_current_catalog();
    require_login(options.role);
    const int64 batch_id = add_batch(tables, options);
    if (!summon_dispatcher()) throw no_free_slot();
    return Int64GetDatum(batch_id);
}

Datum enqueue_named(const std::vector<Oid>& tables, const pg::Arguments& arguments) {
    require_primary("queue a load");
    for (const Oid table : tables) {
        Request request;
        request.target = table;
        admit(request);
    }
    return enqueue(tables, QueuedBy::Enqueue, arguments);
}

}  // namespace

bool is_own_batch(int64 batch_id) {
    std::optional<std::string> owner;
    pg::catalog("SELECT queued_by::text FROM loadguard.jobs WHERE batch_id = $1 LIMIT 1", {batch_id},
                [&](pg::Row row) { owner = row.as_text(0); });
    if (!owner) {
        throw Error(ERRCODE_UNDEFINED_OBJECT, format("batch {} does not exist", batch_id))
            .with_hint(
                "Its transaction may not have committed, or it has been purged. See loadguard.load_queue.");
    }
    return pg::call([&] { return has_privs_of_role(GetUserId(), get_role_oid(owner->c_str(), true)); });
}

SQL_FUNCTION(loadguard_enqueue) {
    const pg::Arguments arguments(fcinfo);
    return enqueue_named({arguments.required_relation("target")}, arguments);
}

SQL_FUNCTION(loadguard_enqueue_many) {
    const pg::Arguments arguments(fcinfo);
    return enqueue_named(tables_in(arguments.required("targets")), arguments);
}

// Privileges are left for the workers to check, so that one lost grant stops no other table.
SQL_FUNCTION(loadguard_enqueue_all) {
    require_primary("queue a load");
    return enqueue(tables_registered_by(pg::role_name(GetUserId())), QueuedBy::EnqueueAll,
                   pg::Arguments(fcinfo));
}

SQL_FUNCTION(loadguard_cancel) {
    const int64 batch_id = DatumGetInt64(pg::Arguments(fcinfo).required("batch_id"));
    require_primary("cancel a batch");
    if (!is_own_batch(batch_id)) {
        throw Error(ERRCODE_INSUFFICIENT_PRIVILEGE, format("permission denied to cancel batch {}", batch_id))
            .with_hint("Run this as the role that queued it.");
    }
    const int64 stopped = cancel_batch(batch_id);
    // To interrupt the running ones. Failing that, their workers still roll them back when they end.
    if (!running_jobs().empty()) summon_dispatcher();
    return Int64GetDatum(stopped);
}

}  // namespace loadguard
