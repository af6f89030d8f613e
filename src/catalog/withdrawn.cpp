#include "catalog/withdrawn.hpp"

#include "catalog/row_lookup.hpp"
#include "files/spooled_bytes.hpp"
#include "pg/names.hpp"
#include "pg/varlena.hpp"
#include "table/blocks.hpp"

namespace loadguard {
namespace {

// The options of target $2 that decide what a load changes, as opposed to whether and when it does.
constexpr const char* kDecidingOptions =
    "(SELECT ROW(key, untracked_columns, reuse_deleted_values, order_by, delete_flag, scope_columns,"
    " date_order, decimal_mark, time_zone, null_strings, keep_repeats, operations, unchanged_marker, "
    "previous_key,"
    " payload_column, payload_format, payload_table, epoch_unit, file_format, file_encoding, delimiter, "
    "file_columns,"
    " keep_empty_strings, on_rounding, column_map, currency_symbols, on_new_column)::text"
    " FROM loadguard.registry WHERE target_id = $2)";

}  // namespace

void write_withdrawn(int64 target_id, int64 load_id, const WithdrawnLoad& load) {
    static const std::string kSql =
        format("INSERT INTO loadguard.withdrawn_loads VALUES ($1, $2, $3, $4, $5, $6, $7, $8, {}, $9, $10)",
               kDecidingOptions);
    pg::catalog(kSql.c_str(), {load_id, target_id, load.source, load.delete_source, load.mode,
                               pg::Param::instant(load.effective_at), load.digest, load.force,
                               pg::Param::instant(load.bookmark_at), load.watermark});
}

std::optional<WithdrawnLoad> read_withdrawn(int64 load_id) {
    std::optional<WithdrawnLoad> found;
    pg::catalog(
        "SELECT source, delete_source, mode, effective_at, digest, force, bookmark_at, watermark"
        " FROM loadguard.withdrawn_loads WHERE load_id = $1",
        {load_id}, [&](pg::Row row) {
            found = {row.optional_text(0), row.optional_text(1), row.optional_text(2),  row.optional_int64(3),
                     row.as_text(4),       row.as_bool(5),       row.optional_int64(6), row.optional_text(7)};
        });
    return found;
}

bool has_same_options(int64 target_id, int64 load_id) {
    static const std::string kSql = format(
        "SELECT FROM loadguard.withdrawn_loads WHERE load_id = $1 AND options <> {}", kDecidingOptions);
    return pg::catalog(kSql.c_str(), {load_id, target_id}) == 0;
}

void write_withdrawn_file(int64 load_id, FileBytes& file) {
    std::string part(size_t{1} << 20, '\0');
    for (int64 start = 0; start < file.size(); start += static_cast<int64>(part.size())) {
        pg::with_scratch([&] {
            const Datum bytes = pg::text_datum({part.data(), file.read(start, part.data(), part.size())});
            pg::catalog("INSERT INTO loadguard.withdrawn_files VALUES ($1, $2, $3)",
                        {load_id, start, {BYTEAOID, bytes, false}});
        });
    }
    file.require_unchanged();
}

std::unique_ptr<FileBytes> read_withdrawn_file(int64 load_id) {
    auto file = std::make_unique<SpooledBytes>();
    pg::catalog("SELECT bytes FROM loadguard.withdrawn_files WHERE load_id = $1 ORDER BY start", {load_id},
                [&](pg::Row row) { file->append(pg::call(pg::bytes_of, row.values[0])); });
    return file;
}

void forget_withdrawn_files(int64 target_id) {
    pg::catalog(
        "WITH gone AS (DELETE FROM loadguard.withdrawn_loads WHERE target_id = $1"
        "  AND load_id IN (SELECT load_id FROM loadguard.withdrawn_files) RETURNING load_id)"
        " DELETE FROM loadguard.withdrawn_files WHERE load_id IN (TABLE gone)",
        {target_id});
}

std::vector<int64> forget_withdrawn(int64 target_id, std::optional<int64> except) {
    if (has_no_pages(extension_relation("withdrawn_loads"))) return {};
    std::vector<int64> loads;
    pg::catalog(
        "DELETE FROM loadguard.withdrawn_loads WHERE target_id = $1 AND load_id IS DISTINCT FROM $2 "
        "RETURNING load_id",
        {target_id, except}, [&](pg::Row row) { loads.push_back(row.as_int64(0)); });
    for (const int64 load_id : loads) {
        pg::catalog("DELETE FROM loadguard.withdrawn_files WHERE load_id = $1", {load_id});
        pg::catalog("DELETE FROM loadguard.held_source_rows WHERE load_id = $1", {load_id});
    }
    return loads;
}

}  // namespace loadguard
