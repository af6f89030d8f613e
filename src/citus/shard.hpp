// One shard of a target and of each table beside it, as the coordinator has described them.
//
// The description is not trusted, as anybody can call a shard. All its tables must have one owner, whose
// privileges it takes to write, and SELECT on them to read. Nothing here runs with more than the owner's.
#pragma once

#include "citus/notes.hpp"
#include "citus/protocol.hpp"

namespace loadguard {

class Shard final : public CatalogAccess {
public:
    // Throws unless the current role may do the task.
    Shard(Brief brief, const Message& message);
    Shard(const Shard&) = delete;
    Shard& operator=(const Shard&) = delete;

    // With shards for its tables, and its own name.
    Target& target() { return target_; }
    Notes& notes() { return notes_; }
    // Empty for a reference table.
    const std::string& distribution_column() const { return distribution_column_; }
    Oid shard_of(const std::string& table) const;
    // For a FROM clause: the rows of one kind that the coordinator has sent.
    std::string transit_sql(const std::string& kind, const std::string& columns_sql) const;
    void empty_transit() const;
    void learn(const Opening& opening);

    std::optional<std::string> shard_key_sql() const override;
    void add_closures(int64 load_id, const pg::RowStore& rejects) override {
        notes_.add_closures(load_id, rejects);
    }
    void read_closures(int64 load_id, pg::RowStore& rejects) override {
        notes_.read_closures(load_id, rejects);
    }
    void write_source_rows(int64 load_id, pg::RowStore& rows) override {
        notes_.write_source_rows(load_id, rows);
    }
    bool read_source_rows(int64 load_id, pg::RowStore& rows) override {
        return notes_.read_source_rows(load_id, rows);
    }
    int64 first_event_number() const override { return (int64{brief_.index} << 40) + 1; }
    std::vector<AddedColumn> added_columns(int64) override { return added_columns_; }
    Trace trace_of(int64 load_id, Oid) override { return notes_.trace_of(load_id); }
    std::optional<std::string> registered_name(Oid table) override;
    std::string in_users_terms(std::string text) const override;
    Error in_users_terms(Error error) const;

private:
    Target read_target(const Message& message) const;

    Brief brief_;
    std::string distribution_column_;
    Target target_;
    Notes notes_;
    Strings suffixes_;
    Strings registered_;
    std::vector<AddedColumn> added_columns_;
};

// Runs the action, and puts what it throws in the terms that the user knows.
void in_users_terms(const Shard& shard, Action action);

}  // namespace loadguard
