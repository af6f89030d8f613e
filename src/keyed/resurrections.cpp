#include "keyed/resurrections.hpp"

#include "keyed/history.hpp"
#include "keyed/settler.hpp"

#include "registry/artefacts.hpp"

namespace loadguard {
namespace {

// The delete's value of a column is kept as text, under the name that the column had then.
std::string deleted_at_sql(const Target& target, const Column& column) {
    Strings texts = {format("h.{} ->> {}", kDeleteOrderColumn, pg::quote_text(column.name))};
    for (const FormerName& name : target.former_names) {
        if (name.current == column.name)
            texts.push_back(format("h.{} ->> {}", kDeleteOrderColumn, pg::quote_text(name.former)));
    }
    return format("coalesce({})", join(texts));
}

std::string deletes_sql(const Job& job, const Key& key, const Positions& order) {
    const Shape& shape = job.shape;
    const Strings deleted_at =
        strings_of(order, [&](int column) { return deleted_at_sql(job.target, shape.columns[column]); });
    const Strings renamed = strings_of(shape.names(key.columns()), [](const std::string& name) {
        return format("{} AS {}", pg::quote_name(artefact_column_name(Artefact::History, name)),
                      pg::quote_name(name));
    });
    return format("SELECT {}, c.* FROM inserts c JOIN (SELECT {}, {} FROM {}) h ON {} WHERE h.{} IS NOT NULL",
                  join(deleted_at), join(renamed), kDeleteOrderColumn,
                  job.target.artefact_name(Artefact::History), key.match_sql(shape, "h", "c"),
                  kDeleteOrderColumn);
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
    const pg::Row deleted = pg::Row::allocate(job.shape.width());
    pg::PagedBits outdated, unordered;
    const auto judge = [&](pg::Row row) {
        const pg::Row insert = row.from(count_of(order));
        // A value that no longer reads, because its column was retyped, says nothing.
        const auto unreadable = pg::attempt_on_data([&] {
            for (int i = 0; i < count_of(order); i++) {
                const Oid type = job.shape.columns[order[i]].base_type;
                row.nulls[i] ? deleted.set_null(order[i])
                             : deleted.set(order[i], from_stable_text(row.as_text(i), type));
            }
        });
        if (unreadable) return;
        const std::optional<int> age = version_order.compare(insert, deleted);
        if (!age || *age < 0) (age ? outdated : unordered).set(changes.number_of(insert));
    };
    pg::as_role(job.shape.owner,
                [&] { pg::Query(deletes_sql(job, key, order)).with("inserts", *inserts).for_each(judge); });
    inserts->clear();

    changes.for_each_live([&](const Change& change) {
        if (!outdated.test(change.number) && !unordered.test(change.number)) return;
        changes.strike_out(change.number);
        if (outdated.test(change.number)) return proposal.accept_unchanged(change.origin, change.row);
        proposal.rejects.add({change.row, change.origin, false,
                              unordered_against(job.shape, order, change.row, "the key's delete")});
    });
}

}  // namespace loadguard
