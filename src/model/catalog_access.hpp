// What the work on rows needs to know beyond the tables in front of it.
//
// On one server the extension's catalog answers. A Citus shard has no catalog, and answers in its own way.
#pragma once

#include "catalog/column_changes.hpp"
#include "catalog/written_rows.hpp"

namespace loadguard {

// How to find the rows that a past load wrote here.
struct Trace {
    // Their xmin, if that still holds.
    std::optional<int64> writer;
    // How many it inserted; for a PSA, all its records.
    std::optional<int64> inserted;
    // Where it put those; only a hint.
    Strings blocks;
};

class CatalogAccess {
public:
    static CatalogAccess& this_server();
    virtual ~CatalogAccess() = default;

    // For a shard, SQL over the target's columns for a row's kShardKeyColumn. Nothing for a whole table.
    virtual std::optional<std::string> shard_key_sql() const { return std::nullopt; }
    bool is_shard() const { return shard_key_sql().has_value(); }

    // The rejects that a held load would have closed, each as a uuid.
    virtual void add_closures(int64 load_id, const pg::RowStore& rejects);
    virtual void read_closures(int64 load_id, pg::RowStore& rejects);

    // The source rows that it read, as in catalog/held.hpp.
    virtual void write_source_rows(int64 load_id, pg::RowStore& rows);
    virtual bool read_source_rows(int64 load_id, pg::RowStore& rows);

    // A load numbers the events that it stores from here on, so that no two parts of it use one number.
    virtual int64 first_event_number() const { return 1; }

    virtual std::vector<AddedColumn> added_columns(int64 target_id);
    virtual Trace trace_of(int64 load_id, Oid target);
    // The name of a table, if it is registered.
    virtual std::optional<std::string> registered_name(Oid table);
    // The text, with tables and constraints named as users know them.
    virtual std::string in_users_terms(std::string text) const { return text; }
};

}  // namespace loadguard
