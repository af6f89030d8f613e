#include "citus/shard_key.hpp"

#include <map>

#include "pg/names.hpp"
#include "source/watermark.hpp"

namespace loadguard {
namespace {

class AddressBook {
public:
    AddressBook(const Target& target, const ShardKey& key) : target_(target), key_(key) {
        pg::Query(
            "SELECT shardid, shardminvalue::bigint, shardmaxvalue::bigint FROM pg_dist_shard"
            " WHERE logicalrelid = $1 ORDER BY 2",
            {pg::Param::relation(target.relation)})
            .for_each([&](pg::Row row) {
                places_[row.as_int64(0)] = count_of(shards_);
                shards_.push_back({row.as_int64(1), row.as_int64(2), std::nullopt});
            });
    }

    int size() const { return count_of(shards_); }
    bool is_complete() const {
        return all_of(shards_, [](const Shard& shard) { return shard.key.has_value(); });
    }

    // The query gives values of the key's type; $2 is the texts.
    void try_values(const std::string& sql, const Strings& texts = {}) {
        pg::Query(
            format("SELECT get_shard_id_for_distribution_column($1, v), v FROM ({}) candidates (v)", sql),
            {pg::Param::relation(target_.relation), texts})
            .for_each([&](pg::Row row) { note(shards_[places_.at(row.as_int64(0))], row.values[1]); });
    }

    // A shard that holds one tenant has one hash, which no search would hit upon.
    void try_rows_of(Oid table) {
        const std::string column = distribution_of(table).column;
        if (column.empty() || !has_privileges(table, ACL_SELECT)) return;
        for (Shard& shard : shards_) {
            if (shard.key) continue;
            pg::Query query(format("SELECT {} FROM {} WHERE worker_hash({}) BETWEEN $1 AND $2 LIMIT 1",
                                   pg::quote_name(column), pg::qualified_name(table), pg::quote_name(column)),
                            {shard.first_hash, shard.last_hash});
            query.for_each([&](pg::Row row) { note(shard, row.values[0]); });
        }
    }

    std::vector<ShardAddress> addresses() const {
        std::vector<ShardAddress> found;
        for (int place = 0; place < size(); place++) {
            if (shards_[place].key) found.push_back({place, *shards_[place].key});
        }
        return found;
    }

private:
    struct Shard {
        int64 first_hash, last_hash;
        std::optional<std::string> key;
    };

    void note(Shard& shard, Datum value) const {
        if (!shard.key) shard.key = stable_text(value, key_.field().type);
    }

    const Target& target_;
    const ShardKey& key_;
    std::vector<Shard> shards_;
    std::map<int64, int> places_;
};

}  // namespace

ShardKey::ShardKey(const TableDesc& target) : column_(distribution_of(target.id).column) {
    if (is_reference()) {
        all_values_sql_ = "VALUES (0)";
        return;
    }
    const Column& column = target.columns[target.position_of(column_)];
    // Without a modifier, which would limit the values.
    field_ = {column.name, column.type, -1, column.collation};
    char category = '\0';
    bool is_preferred = false;
    pg::call(get_type_category_preferred, column.type, &category, &is_preferred);
    if (category == TYPCATEGORY_ENUM) {
        all_values_sql_ = format("SELECT unnest(enum_range(NULL::{}))", type_sql());
    } else if (category == TYPCATEGORY_BOOLEAN) {
        all_values_sql_ = "VALUES (false), (true)";
    } else if (category == TYPCATEGORY_NUMERIC || category == TYPCATEGORY_STRING || column.type == BYTEAOID) {
        value_sql_ = "i::text";
    } else if (column.type == UUIDOID) {
        value_sql_ = "lpad(i::text, 32, '0')";
    } else if (column.type == DATEOID || column.type == TIMESTAMPOID || column.type == TIMESTAMPTZOID) {
        value_sql_ = "'2000-01-01'::date + i";
    }
    if ((has_few_values() || !value_sql_.empty()) && column.type == column.base_type) return;
    throw Error(
        ERRCODE_FEATURE_NOT_SUPPORTED,
        format("cannot load {}, as it is distributed by a column of type {}", target.name, type_sql()))
        .with_hint("Distribute it by a number, string, uuid, date, timestamp or enum that is not a domain.");
}

std::string ShardKey::type_sql() const { return pg::type_sql(field_.type, -1); }

std::string ShardKey::made_up_sql(int count) const {
    if (has_few_values()) return format("{} LIMIT {}", all_values_sql_, count);
    return format("SELECT ({})::{} FROM generate_series(1, {}) i", value_sql_, type_sql(), count);
}

std::string ShardKey::stand_in() const {
    std::string text;
    pg::Query(made_up_sql(1)).for_each([&](pg::Row row) { text = stable_text(row.values[0], field_.type); });
    return text;
}

std::string ShardKey::stand_in_sql() const {
    return format("{}::{}", pg::quote_text(stand_in()), type_sql());
}

std::vector<ShardAddress> address_shards(const Target& target, const ShardKey& key, const Strings& known_keys,
                                         const std::vector<Oid>& tables) {
    if (key.is_reference()) return {{0, "0"}};
    AddressBook book(target, key);
    book.try_values(format("SELECT unnest($2)::{}", key.type_sql()), known_keys);
    for (const int count : {std::min(32 * book.size(), ShardKey::kMostMadeUp), ShardKey::kMostMadeUp}) {
        if (!book.is_complete()) book.try_values(key.made_up_sql(count));
    }
    if (key.has_few_values()) return book.addresses();
    for (const Oid table : tables) {
        if (!book.is_complete()) book.try_rows_of(table);
    }
    return book.addresses();
}

}  // namespace loadguard
