#include "catalog/column_changes.hpp"

#include "pg/names.hpp"

namespace loadguard {
namespace {

void forget_column(int64 target_id, const std::string& name) {
    pg::catalog("DELETE FROM loadguard.added_columns WHERE target_id = $1 AND name = $2", {target_id, name});
}

}  // namespace

void note_added_column(int64 target_id, const std::string& name) {
    forget_column(target_id, name);
    pg::catalog("INSERT INTO loadguard.added_columns VALUES ($1, $2, clock_timestamp())", {target_id, name});
}

void note_renamed_column(int64 target_id, const std::string& before, const std::string& after) {
    // A dropped column may have had the new name.
    forget_column(target_id, after);
    pg::catalog("UPDATE loadguard.added_columns SET name = $3 WHERE target_id = $1 AND name = $2",
                {target_id, before, after});
    pg::catalog(
        "UPDATE loadguard.held_changes SET key = array_replace(key, $2, $3),"
        " written_columns = array_replace(array_remove(written_columns, $3), $2, $3),"
        " supplied_columns = array_replace(array_remove(supplied_columns, $3), $2, $3) WHERE target_id = $1",
        {target_id, before, after});
    pg::catalog(
        "UPDATE loadguard.target_state SET supplied_columns ="
        " array_replace(array_remove(supplied_columns, $3), $2, $3) WHERE target_id = $1",
        {target_id, before, after});
}

void note_changed_key(int64 target_id) {
    pg::catalog("UPDATE loadguard.target_state SET key_changed_at = clock_timestamp() WHERE target_id = $1",
                {target_id});
}

bool has_key_changed_since(int64 target_id, TimestampTz instant) {
    return pg::catalog("SELECT FROM loadguard.target_state WHERE target_id = $1 AND key_changed_at > $2",
                       {target_id, pg::Param::instant(instant)}) > 0;
}

std::vector<AddedColumn> added_columns(int64 target_id) {
    std::vector<AddedColumn> columns;
    pg::catalog("SELECT name, added_at FROM loadguard.added_columns WHERE target_id = $1", {target_id},
                [&](pg::Row row) {
                    columns.push_back({row.as_text(0), row.as_int64(1)});
                });
    return columns;
}

void read_added_columns(int64 target_id, pg::RowStore& columns) {
    for (const AddedColumn& column : added_columns(target_id))
        columns.add({pg::text_datum(column.name), TimestampTzGetDatum(column.added_at)});
}

}  // namespace loadguard
