#include "catalog/held.hpp"

#include "catalog/withdrawn.hpp"
#include "pg/names.hpp"

namespace loadguard {

void write_held(int64 target_id, const HeldChange& held) {
    const TargetState& state = held.state;
    pg::catalog(
        "INSERT INTO loadguard.held_changes VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)",
        {held.load_id, target_id, pg::Param::instant(held.instant), held.replays_past, held.key,
         held.written_columns, held.all_deletes_flagged, held.reject_rows, held.source_digest,
         pg::Param::instant(state.bookmark_at), state.watermark, state.newest_record,
         state.supplied_columns});
}

std::optional<HeldChange> read_held(int64 load_id, Snapshot snapshot) {
    std::optional<HeldChange> found;
    const auto read = [&](pg::Row row) {
        const auto names = [&](int column) { return pg::datum_text_array(row.values[column], "columns"); };
        TargetState state;
        state.bookmark_at = row.as_int64(7);
        state.watermark = row.optional_text(8);
        state.newest_record = row.optional_text(9);
        state.supplied_columns = names(10);
        found = {load_id,        row.as_int64(0), row.as_bool(1),       names(2), names(3),
                 row.as_bool(4), row.as_int64(5), row.optional_text(6), state};
    };
    pg::as_extension_owner([&] {
        pg::Query(
            "SELECT instant, replays_past, key, written_columns, all_deletes_flagged, reject_rows,"
            " source_digest, bookmark_at, watermark, newest_record, supplied_columns"
            " FROM loadguard.held_changes WHERE load_id = $1",
            {load_id})
            .under(snapshot)
            .for_each(read);
    });
    return found;
}

std::vector<int64> held_loads(int64 target_id) {
    std::vector<int64> loads;
    pg::catalog("SELECT load_id FROM loadguard.held_changes WHERE target_id = $1", {target_id},
                [&](pg::Row row) { loads.push_back(row.as_int64(0)); });
    return loads;
}

void replace_held_progress(int64 target_id, const TargetState& state) {
    pg::catalog(
        "UPDATE loadguard.held_changes SET (bookmark_at, watermark, newest_record) = ($2, $3, $4)"
        " WHERE target_id = $1",
        {target_id, pg::Param::instant(state.bookmark_at), state.watermark, state.newest_record});
}

void forget_held(int64 target_id, std::optional<int64> except) {
    forget_withdrawn(target_id, except);
    std::vector<int64> loads;
    pg::catalog(
        "DELETE FROM loadguard.held_changes WHERE target_id = $1 AND load_id IS DISTINCT FROM $2"
        " RETURNING load_id",
        {target_id, except}, [&](pg::Row row) { loads.push_back(row.as_int64(0)); });
    for (const int64 load_id : loads)
        pg::catalog("DELETE FROM loadguard.held_closures WHERE load_id = $1", {load_id});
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
