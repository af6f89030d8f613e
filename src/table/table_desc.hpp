// A table's columns and key, read once and then fixed. Valid until the enclosing with_scratch() ends.
//
// Columns are known by position: their index among the columns that have not been dropped.
#pragma once

#include "pg/rows.hpp"

namespace loadguard {

// The columns that registering adds.
constexpr const char* kRowInsertedAt = "row_inserted_at";
constexpr const char* kRowUpdatedAt = "row_updated_at";
constexpr const char* kRowDeletedAt = "row_deleted_at";
constexpr const char* kRowLoadId = "row_load_id";
bool is_row_column(std::string_view name);

struct Column : pg::Field {
    AttrNumber number = InvalidAttrNumber;
    Oid base_type = InvalidOid;  // the type under any domains
    int32 base_typmod = -1;
    bool not_null = false;
    bool generated = false;
    bool is_virtual = false;  // generated when read, and never stored
    bool in_payload = false;  // not a column of the relation, but a key of its payloads
    char identity = '\0';
    // For a Citus shard: what stands in for a default that only the coordinator can compute.
    Expr* borrowed_default = nullptr;
    std::string borrowed_default_sql;

    pg::Field without_domain() const { return {name, base_type, base_typmod, collation}; }
};

// The type, without any domain, and the collation: for a table that must take every value that the column
// could.
std::string plain_type_sql(const Column& column);
std::string plain_definition(const Column& column);

// Equality of two values of a column's type: the type's own, or else that of loadguard.checksum().
std::string equals_sql(const pg::Field& column, const std::string& left, const std::string& right);

using Positions = std::vector<int>;

struct TableDesc {
    // Any kind of relation that has columns.
    TableDesc(Oid relation_id, LOCKMODE lock);
    // Rows that no relation holds, which can only be a source. They have no id and no owner.
    TableDesc(std::string name, std::string rows_sql, const pg::Fields& fields);

    int width() const { return count_of(columns); }
    bool is_partitioned() const { return relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE; }
    int find(std::string_view column_name) const;  // -1 if there is none
    int position_of(std::string_view column_name) const;
    int position_of(AttrNumber number) const;
    Positions positions_of(const Strings& column_names) const;
    Strings names() const;
    Strings names(const Positions& positions) const;
    // As a list for SQL, each with the prefix in front.
    std::string column_list(const Positions& positions, const std::string& prefix = "") const;
    pg::Fields fields() const;
    // What an insert that leaves the column out would compute; nullptr for NULL.
    Expr* default_of(int position) const;
    // Inserts those columns of the rows, which name them as the table does.
    std::string insert_sql(const Positions& positions, const std::string& rows) const;

    Oid id = InvalidOid;
    Relation relation = nullptr;
    std::string name;      // quoted and qualified
    std::string rows_sql;  // for a FROM clause, with an alias
    Oid owner = InvalidOid;
    std::vector<Column> columns;
};

struct KeyPart {
    int column;
    Oid type;  // that the operators take
    Oid collation;
    Oid equality;
    Oid less_than;
    Oid family;
};

// A key as its unique index defines it, with the parts in the index's order.
struct Key {
    Oid index = InvalidOid;
    std::vector<KeyPart> parts;

    Positions columns() const;
    Key prefix(int count) const { return {index, {parts.begin(), parts.begin() + count}}; }
    // An order that brings equal keys together.
    pg::SortKeys sort_keys() const;
    bool has_null(pg::Row row) const;
    bool is_nullable(const TableDesc& desc) const;
    // Whether equal keys always have the same checksum.
    bool equals_by_value() const;
    // Whether the row's values are small enough for the index, if need be compressed.
    bool fits_index(const TableDesc& desc, pg::Row row) const;
    // Equality of the key's columns in two relations that name them as the table does.
    std::string match_sql(const TableDesc& desc, const std::string& left, const std::string& right) const;
};

// For a FROM clause: the rows of a table and its partitions, but not of tables that inherit from it.
std::string only_sql(Oid table);

// Empty if there is no primary key.
Strings primary_key_names(const TableDesc& desc);

// The key that a plain unique btree index makes of exactly these columns, if there is one.
std::optional<Key> find_key(const TableDesc& desc, const Strings& column_names);
// Likewise, among the indexes that pass a test.
std::optional<Key> find_key(const TableDesc& desc, const Strings& column_names,
                            Callback<bool(const Key&, Relation)> suits);

// "(a, b)=(1, x)", with long values cut short.
std::string describe_values(const TableDesc& desc, const Positions& positions, pg::Row row);
// Likewise from the first columns of a row.
std::string describe_fields(const Strings& names, const pg::Fields& fields, pg::Row row);
std::string shorten(std::string_view value);

// Runs an action for each valid index of a table.
void for_each_index(Relation table, Callback<void(Relation)> visit);
// Likewise for each btree on plain columns of all the rows.
void for_each_btree(const TableDesc& desc, Callback<void(Key, Relation)> visit);

}  // namespace loadguard
