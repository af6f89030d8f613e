#include "citus/transit.hpp"

#include "catalog/artefacts.hpp"
#include "citus/recoverable.hpp"
#include "pg/names.hpp"
#include "pg/packing.hpp"

namespace loadguard {

std::string Transit::insert_sql(const std::string& kind_sql, const std::string& key_sql,
                                const std::string& packed_sql) {
    is_used_ = true;
    return format("INSERT INTO {} ({}, _lg_kind, _lg_payload) SELECT {}, {}, {}",
                  target_.artefact_name(Artefact::Transit), kShardKeyColumn, key_sql, kind_sql, packed_sql);
}

void Transit::send(const std::string& kind, const std::string& key, std::string row) {
    // Each statement starts a COPY on every shard, so it should be worth that.
    constexpr size_t kChunkBytes = size_t{4} << 20;
    constexpr size_t kRowOverhead = 3 * sizeof(std::string);
    bytes_ += row.size() + key.size() + kRowOverhead;
    kinds_.push_back(kind);
    keys_.push_back(key);
    rows_.push_back(std::move(row));
    if (bytes_ >= kChunkBytes) flush();
}

void Transit::flush() {
    if (rows_.empty()) return;
    pg::with_scratch([&] {
        pg::Query insert(insert_sql("kind", "key::" + key_.type_sql(), "packed") +
                             " FROM unnest($1, $2, $3) sent (kind, key, packed)",
                         {kinds_, keys_, {BYTEAARRAYOID, bytea_array_datum(rows_), false}});
        recoverably([&] { as_owner_of(target_.relation, [&] { insert.run(); }); });
    });
    kinds_.clear();
    keys_.clear();
    rows_.clear();
    bytes_ = 0;
}

}  // namespace loadguard
