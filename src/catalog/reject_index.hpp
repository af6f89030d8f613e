// The index by which a small load finds the open rejects that concern it, and reads no others.
//
// It sorts them into buckets by a hash of the key, as a rejected key may be too long for an index.
#pragma once

#include "catalog/target.hpp"
#include "table/table_desc.hpp"

namespace loadguard {

// Two buckets are not by key: those that each incremental load tries again, and those that lack a key.
constexpr int64 kRetriedBucket = 0, kKeylessBucket = 1;

// Whether keys that are equal in the target have the same hash in the reject table.
bool can_hash_rejects(const Target& target, const TableDesc& desc, const Key& key);

// Over unqualified columns, named as in the reject table.
std::string key_hash_sql(const TableDesc& desc, const Key& key);
std::string reject_bucket_sql(const TableDesc& desc, const Key& key);

void index_open_rejects(const Target& target, const TableDesc& desc, const Key& key);
// Before a column of the key gets another type, which may have no hash function.
void unindex_open_rejects(const Target& target);

}  // namespace loadguard
