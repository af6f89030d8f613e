#include "resolve/resurrections.hpp"

#include "resolve/settler.hpp"
#include "store/history.hpp"

#include "catalog/artefacts.hpp"

namespace loadguard {
namespace {

std::string history_key_sql(const TableDesc& desc, const Key& key) {
    return join(strings_of(desc.names(key.columns()), [](const std::string& name) {
        return format("{} AS {}", pg::quote_name(artefact_column_name(Artefact::History, name)),
                      pg::quote_name(name));
    }));
}

std::string deletes_sql(const Job& job, const Key& key, const Positions& order) {
    const TableDesc& desc = job.desc;
    const Strings deleted_at = strings_of(
        order, [&](int column) { return delete_order_sql(job.target, desc.columns[column].name, "h."); });
    return format(
        "SELECT {}, c.* FROM inserts c JOIN (SELECT {}, {} FROM {} WHERE ended_by_load_id <> ALL "
        "($1::bigint[])) h"
        " ON {} WHERE h.{} IS NOT NULL",
        join(deleted_at), history_key_sql(desc, key), kDeleteOrderColumn,
        job.target.artefact_name(Artefact::History), key.match_sql(desc, "h", "c"), kDeleteOrderColumn);
}

std::string latest_change_sql(const Job& job, const Key& key) {
    return format(
        "SELECT c._lg_number, (SELECT max(_lg_changed_at) FROM (SELECT {}, greatest("
        "  CASE WHEN row_load_id <> ALL ($1::bigint[]) THEN row_updated_at::timestamptz END,"
        "  CASE WHEN ended_by_load_id <> ALL ($1::bigint[]) THEN row_deleted_at::timestamptz END) AS "
        "_lg_changed_at"
        " FROM {}) h WHERE {}) FROM retries c",
        history_key_sql(job.desc, key), job.target.artefact_name(Artefact::History),
        key.match_sql(job.desc, "h", "c"));
}

}  // namespace

void drop_resurrections(const Job& job, const Key& key, Proposal& proposal) {
    const Positions order = remembered_delete_order(job, proposal.feed);
    ChangeSet& changes = proposal.changes;
    if (order.empty() || changes.live(Operation::Insert) == 0) return;
    Positions needed = key.columns();
    append(needed, order);
    const auto inserts =
        changes.select(needed, [](const Change& change) { return change.operation == Operation::Insert; });

    VersionOrder version_order(job.target, proposal.feed.fields(), order);
    const pg::Row deleted = pg::Row::allocate(job.desc.width());
    pg::PagedBits outdated, unordered;
    const auto judge = [&](pg::Row row) {
        const pg::Row insert = row.from(count_of(order));
        // A value that no longer reads, because its column was retyped, says nothing.
        const auto unreadable = pg::attempt_on_data([&] {
            for (int i = 0; i < count_of(order); i++) {
                const Oid type = job.desc.columns[order[i]].base_type;
                row.nulls[i] ? deleted.set_null(order[i])
                             : deleted.set(order[i], from_stable_text(row.as_text(i), type));
            }
        });
        if (unreadable) return;
        const std::optional<int> age = version_order.compare(insert, deleted);
        if (!age || *age < 0) (age ? outdated : unordered).set(changes.number_of(insert));
    };
    pg::Query deletes(deletes_sql(job, key, order), {job.previous.undone_loads});
    pg::as_role(job.desc.owner, [&] { deletes.with("inserts", *inserts).for_each(judge); });
    inserts->clear();

    changes.for_each_live([&](const Change& change) {
        if (!outdated.test(change.number) && !unordered.test(change.number)) return;
        changes.strike_out(change.number);
        if (outdated.test(change.number)) return proposal.accept_unchanged(change.origin, change.row);
        proposal.rejects.add({change.row, change.origin, false,
                              unordered_against(job.desc, order, change.row, "the key's delete")});
    });
}

void drop_overtaken_retries(const Job& job, const Key& key, Proposal& proposal) {
    ChangeSet& changes = proposal.changes;
    // Where order_by is stored, it says which version is the newer, and which flagged delete.
    const bool is_ordered = !proposal.feed.order_in_target().empty();
    const bool has_retries = any_of(std::array{Operation::Insert, Operation::Update, Operation::Delete},
                                    [&](Operation operation) { return changes.live_retries(operation) > 0; });
    if (!has_retries || job.prepared != nullptr || !remembered_delete_order(job, proposal.feed).empty())
        return;
    const auto retries = changes.select(key.columns(), [&](const Change& change) {
        return change.origin.kind == Origin::Kind::Retry &&
               (!is_ordered || change.operation == Operation::Insert);
    });

    pg::RowStore changed({{"number", INT8OID}, {"at", TIMESTAMPTZOID}});
    pg::Query latest(latest_change_sql(job, key), {job.previous.undone_loads});
    latest.with("retries", *retries).under(job.snapshot).planned(pg::Planning::ByIndex);
    pg::as_role(job.desc.owner, [&] { latest.into(changed); });
    retries->clear();
    changed.for_each([&](pg::Row row) {
        const Change change = changes.at(row.as_int64(0));
        if (row.nulls[1] || row.as_int64(1) <= proposal.rejects.earlier().rejected_at(change.origin)) return;
        changes.strike_out(change.number);
        proposal.accept_unchanged(change.origin, change.row);
    });
    changed.clear();
}

}  // namespace loadguard
