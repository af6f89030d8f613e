// Finding, for each shard, a value of the distribution column that belongs to it. Citus offers no other way
// to address a shard inside a transaction.
#pragma once

#include "catalog/target.hpp"
#include "table/table_desc.hpp"

namespace loadguard {

// The type of a target's kShardKeyColumn, and values of it.
class ShardKey {
public:
    // As many as a smallint has.
    static constexpr int kMostMadeUp = 32767;

    // Throws for a type of which it cannot make up values.
    explicit ShardKey(const TableDesc& target);

    bool is_reference() const { return column_.empty(); }
    // The target's distribution column, unless it is a reference table.
    const std::string& column() const { return column_; }
    const pg::Field& field() const { return field_; }
    std::string type_sql() const;
    // Some value, for a row that has no key: as text, and as SQL.
    std::string stand_in() const;
    std::string stand_in_sql() const;
    // A query for up to that many made-up values.
    std::string made_up_sql(int count) const;
    // Whether those are all that the type has.
    bool has_few_values() const { return !all_values_sql_.empty(); }

private:
    std::string column_;
    pg::Field field_{"key", INT4OID};
    // One of the two: an expression over the integer i, or a query.
    std::string value_sql_, all_values_sql_;
};

struct ShardAddress {
    // Its place among the shards of any co-located table.
    int place = 0;
    std::string key;
};

// In the order of their hashes. The known keys are tried first, then made-up ones, and last those in the
// tables, which must be co-located, and are read as the current role. A shard that is left out has no row in
// any of them.
std::vector<ShardAddress> address_shards(const Target& target, const ShardKey& key, const Strings& known_keys,
                                         const std::vector<Oid>& tables);

}  // namespace loadguard
