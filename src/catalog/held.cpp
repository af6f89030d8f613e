#include "catalog/held.hpp"

#include "catalog/row_lookup.hpp"
#include "catalog/withdrawn.hpp"
#include "pg/names.hpp"
#include "table/blocks.hpp"

namespace loadguard {

namespace {

constexpr const char* kHeldColumns =
    "instant, replays_past, key, written_columns, reject_rows, source_digest, supplied_columns, "
    "named_columns, warnings";

}  // namespace

void write_held(int64 target_id, const HeldChange& held) {
    const std::string sql = format(
        "INSERT INTO loadguard.held_changes (load_id, target_id, {}, {})"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)",
        kHeldColumns, Progress::kColumns);
    pg::catalog(sql.c_str(),
                joined({held.load_id, target_id, pg::Param::instant(held.instant), held.replays_past,
                        held.key, held.written_columns, held.reject_rows, held.source_digest,
                        held.supplied_columns, held.named_columns, held.warnings},
                       held.progress.params()));
}

std::optional<HeldChange> read_held(int64 load_id, Snapshot snapshot) {
    std::optional<HeldChange> found;
    const auto read = [&](pg::Row row) {
        const auto names = [&](int column) { return pg::datum_text_array(row.values[column], "columns"); };
        found = {load_id,
                 row.as_int64(0),
                 row.as_bool(1),
                 names(2),
                 names(3),
                 row.as_int64(4),
                 row.optional_text(5),
                 names(6),
                 names(7),
                 names(8),
                 Progress::read(row.from(9))};
    };
    pg::Query query(format("SELECT {}, {} FROM loadguard.held_changes WHERE load_id = $1", kHeldColumns,
                           Progress::kColumns),
                    {load_id});
    pg::as_extension_owner([&] { query.under(snapshot).for_each(read); });
    return found;
}

std::vector<int64> held_loads(int64 target_id) {
    std::vector<int64> loads;
    pg::catalog("SELECT load_id FROM loadguard.held_changes WHERE target_id = $1", {target_id},
                [&](pg::Row row) { loads.push_back(row.as_int64(0)); });
    return loads;
}

std::vector<int64> forget_held(int64 target_id, std::optional<int64> except) {
    std::vector<int64> withdrawn = forget_withdrawn(target_id, except);
    if (has_no_pages(extension_relation("held_changes"))) return withdrawn;
    std::vector<int64> loads;
    pg::catalog(
        "DELETE FROM loadguard.held_changes WHERE target_id = $1 AND load_id IS DISTINCT FROM $2"
        " RETURNING load_id",
        {target_id, except}, [&](pg::Row row) { loads.push_back(row.as_int64(0)); });
    for (const int64 load_id : loads) {
        pg::catalog("DELETE FROM loadguard.held_closures WHERE load_id = $1", {load_id});
        pg::catalog("DELETE FROM loadguard.held_source_rows WHERE load_id = $1", {load_id});
    }
    return joined(loads, withdrawn);
}

pg::Fields source_row_fields() { return {{"checksum", UUIDOID}, {"is_shared", BOOLOID}}; }

// There is always a last part, if only an empty one.
void write_source_rows(int64 load_id, pg::RowStore& rows) {
    constexpr int64 kRowsPerPart = 2000;
    pg::RowStore part(source_row_fields());
    for (int64 first = 0; first <= rows.size(); first += kRowsPerPart) {
        part.clear();
        for (int64 i = first; i < std::min(first + kRowsPerPart, rows.size()); i++) part.add(rows.slot_at(i));
        pg::Query insert(
            "INSERT INTO loadguard.held_source_rows SELECT $1, $2, array_agg(checksum) FILTER (WHERE NOT "
            "is_shared),"
            " array_agg(checksum) FILTER (WHERE is_shared) FROM part",
            {load_id, first / kRowsPerPart});
        pg::as_extension_owner([&] { insert.with("part", part).run(); });
    }
}

bool read_source_rows(int64 load_id, pg::RowStore& rows) {
    pg::catalog(
        "SELECT unnest(own), false FROM loadguard.held_source_rows WHERE load_id = $1"
        " UNION ALL SELECT unnest(shared), true FROM loadguard.held_source_rows WHERE load_id = $1",
        {load_id}, [&](pg::Row row) { rows.add(row); });
    return pg::catalog("SELECT FROM loadguard.held_source_rows WHERE load_id = $1 AND part = 0", {load_id}) >
           0;
}

void add_closures(int64 load_id, const pg::RowStore& rejects) {
    if (rejects.empty()) return;
    pg::as_extension_owner([&] {
        pg::Query("INSERT INTO loadguard.held_closures SELECT $1, * FROM rejects", {load_id})
            .with("rejects", rejects)
            .run();
    });
}

void read_closures(int64 load_id, pg::RowStore& rejects) {
    pg::as_extension_owner([&] {
        pg::Query("SELECT reject FROM loadguard.held_closures WHERE load_id = $1", {load_id}).into(rejects);
    });
}

}  // namespace loadguard
