#include "catalog/file_log.hpp"

namespace loadguard {
namespace {

LoggedFile file_in(pg::Row row) {
    return {row.optional_text(0), row.as_int64(1), row.as_text(2), row.as_bool(3), row.optional_text(4)};
}

}  // namespace

std::optional<LoggedFile> file_of_entry(const LogEntry& entry) {
    const bool approves = !entry.file && entry.action == "approve" && entry.of_load_id;
    return approves ? file_of_load(*entry.of_load_id) : entry.file;
}

std::optional<LoggedFile> aborted_file(int64 load_id, bool or_watched) {
    const bool counts = pg::catalog(
                            "SELECT FROM loadguard.loads WHERE load_id = $1 AND status = 'aborted' AND ($2 "
                            "OR NOT is_like_poll)",
                            {load_id, or_watched}) > 0;
    return counts ? file_of_load(load_id) : std::nullopt;
}

void write_file_log(const LogEntry& entry) {
    const std::optional<LoggedFile> file = file_of_entry(entry);
    if (!file) return;
    pg::catalog(
        "INSERT INTO loadguard.files VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)"
        " ON CONFLICT (load_id) DO UPDATE SET status = excluded.status",
        {entry.load_id, entry.target_id, entry.table_name, entry.table_owner, file->name, file->bytes,
         file->checksum, status_name(entry.status), file->is_json_lines, file->stamp});
}

std::optional<LoggedFile> file_of_load(int64 load_id) {
    std::optional<LoggedFile> file;
    pg::catalog(
        "SELECT file_name, bytes, file_checksum, is_json_lines, stamp FROM loadguard.files WHERE load_id = "
        "$1",
        {load_id}, [&](pg::Row row) { file = file_in(row); });
    return file;
}

void for_each_loaded_file(int64 target_id, Callback<void(int64, const LoggedFile&)> visit) {
    pg::catalog(
        "SELECT file_name, bytes, file_checksum, is_json_lines, stamp, load_id FROM loadguard.files"
        " WHERE target_id = $1 AND status = 'succeeded' ORDER BY load_id",
        {target_id}, [&](pg::Row row) { visit(row.as_int64(5), file_in(row)); });
}

void restamp_file(int64 load_id, const std::string& stamp) {
    pg::catalog("UPDATE loadguard.files SET stamp = $2 WHERE load_id = $1", {load_id, stamp});
}

bool has_read_json_lines(int64 target_id) {
    return pg::catalog("SELECT FROM loadguard.files WHERE target_id = $1 AND is_json_lines LIMIT 1",
                       {target_id}) > 0;
}

bool may_be_rerun(const Target& target, const std::optional<LoggedFile>& file) {
    if (!target.keeps_earlier_rejects()) return false;
    return !file || !target.order_by.empty() ||
           pg::catalog(
               "SELECT FROM loadguard.files WHERE file_checksum = $2 AND load_id ="
               " (SELECT max(load_id) FROM loadguard.files WHERE target_id = $1 AND status = 'succeeded')",
               {target.id, file->checksum}) > 0;
}

}  // namespace loadguard
