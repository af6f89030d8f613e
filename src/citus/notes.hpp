// What a shard remembers of past loads, in its part of the notes table: all that holds only for its own rows.
#pragma once

#include "model/job.hpp"

namespace loadguard {

// A note names the shard that wrote it, and means nothing to one that was split off from that.
class Notes {
public:
    // The key is a value of the distribution column that belongs to the shard, as text.
    Notes(const Target& target, std::string key) : target_(target), key_(std::move(key)) {}

    // The shard's row count, and its size when that held.
    void read_size(TargetState& state) const;
    void forget_size() const;
    void note_applied(const Job& job, const Tally& tally) const;
    Trace trace_of(int64 load_id) const;

    // The others are the loads whose changes are still held.
    void note_held(int64 load_id, const std::vector<int64>& others) const;
    bool has_held(int64 load_id) const;
    void add_closures(int64 load_id, const pg::RowStore& rejects) const;
    void read_closures(int64 load_id, pg::RowStore& rejects) const;
    void write_source_rows(int64 load_id, pg::RowStore& rows) const;
    bool read_source_rows(int64 load_id, pg::RowStore& rows) const;

private:
    std::string table() const { return target_.artefact_name(Artefact::Notes); }
    std::string insert_sql() const;
    void run(
        pg::Query query, pg::RowCallback visit = [](pg::Row) {}) const;
    void write(const char* kind, std::optional<int64> load_id, const std::string& body) const;
    void read_each(const char* kind, std::optional<int64> load_id,
                   Callback<void(const std::string&)> visit) const;
    std::optional<std::string> read(const char* kind, std::optional<int64> load_id) const;
    void forget_held(const std::vector<int64>& except) const;

    const Target& target_;
    std::string key_;
};

// How Citus ends the name of a shard, and of its constraints: "_102008".
std::string shard_suffix(Oid shard);

}  // namespace loadguard
