#include "resolve/prepared_rows.hpp"

#include "resolve/key_resolver.hpp"
#include "resolve/row_count.hpp"
#include "store/version_queries.hpp"

namespace loadguard {
namespace {

// A row whose key is NULL can be deleted, but no index finds it. It is known by all its values.
void delete_keyless(const Job& job, TableReader& table, KeyResolver& resolver, const pg::RowStore& keyless) {
    Positions compared;
    for (const int column : all_columns(job.desc)) {
        if (!is_row_column(job.desc.columns[column].name) && !job.desc.columns[column].generated)
            compared.push_back(column);
    }
    // The held rows are NULL in a column that was added since.
    for (const AddedColumn& added : job.catalog.added_columns(job.target.id)) {
        const int column = job.desc.find(added.name);
        if (!contains(job.prepared->columns, column))
            compared.erase(std::remove(compared.begin(), compared.end(), column), compared.end());
    }
    const std::string values = job.desc.column_list(compared);
    pg::RowStore found({{"table", OIDOID}, {"tid", TIDOID}});
    pg::Query(format("SELECT tableoid, ctid FROM {} WHERE num_nulls({}) > 0 AND loadguard.checksum(ROW({})) "
                     "IN (SELECT loadguard.checksum(ROW({})) FROM keyless)",
                     only_sql(job.desc.id), job.desc.column_list(table.key().columns()), values, values))
        .with("keyless", keyless)
        .under(job.snapshot)
        .into(found);
    found.for_each([&](pg::Row row) {
        resolver.delete_absent(table.fetch(table.address_of(row.as_oid(0), row.as_tid(1))),
                               {Origin::Kind::Absence});
    });
}

// A held row has the stored values in its other columns, which may have been edited since.
ColumnSet columns_given(const Event& event, const Positions& written) {
    ColumnSet given;
    for (const int column : written) {
        if (has_value(event.partial->cells[column])) given.add(column);
    }
    return given;
}

}  // namespace

void propose_prepared(const Job& job, TableReader& table, Proposal& proposal) {
    Tally& tally = proposal.tally;
    tally.upsert_base = tally.delete_base = tally.rows_before = known_row_count(table, job.previous);
    const WithheldDeletes none;
    KeyResolver resolver(job, table, proposal, none, false);
    pg::RowStore keyless(job.desc.fields());
    job.prepared->for_each([&](Event event, PreparedChange::Effect effect) {
        if (effect == PreparedChange::kRemember) return proposal.tombstones.replace(event);
        tally.staged++;
        if (event.is_delete() && table.key().has_null(event.row)) return keyless.add(event.row);
        if (job.purpose == Purpose::Undo && !event.is_delete())
            event.arrived_at = proposal.tombstones.arrival_of(event.row);
        if (event.kind == EventKind::Absence || event.kind == EventKind::Truncated)
            event.origin.kind = Origin::Kind::Absence;
        const std::optional<StoredRow> stored = table.find(event.row);
        if (stored && event.partial) event.carried = columns_given(event, job.prepared->columns);
        resolver.take(event, stored ? &*stored : nullptr);
    });
    if (!keyless.empty()) delete_keyless(job, table, resolver, keyless);
}

}  // namespace loadguard
