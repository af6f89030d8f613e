// All that a load does to rows. The driver decides; an engine works, in this backend or on Citus's shards.
#pragma once

#include <memory>

#include "model/job.hpp"
#include "source/kept_rows.hpp"

namespace loadguard {

// What a Preparation has found.
struct Findings {
    int64 rows = 0;
    // How many of those have been changed since, and the latest load that did so.
    int64 touched = 0;
    std::optional<int64> touched_by;
};

// The part of approve or undo that reads and writes rows. It has read all that it needs of the log.
class Preparation {
public:
    virtual ~Preparation() = default;

    virtual std::unique_ptr<PreparedChange> prepare(const Job& job, Findings& findings) const = 0;
    // Once the change is written.
    virtual void conclude(const Job& job) const {}
    virtual std::string encoded() const = 0;
};

class Engine : public Loader {
public:
    // Before propose(), which then takes that change in place of a source.
    virtual Findings prepare(const Preparation& preparation) = 0;
    virtual void conclude(const Preparation& preparation) = 0;

    // Of the rows that the load could see.
    virtual Digest digest_of(Oid source) = 0;
    // Deletes exactly those.
    virtual void consume(Oid source) = 0;
    // As keep_rows_read() and consume_kept_rows(), wherever the rows are.
    virtual Digest keep_rows(const ConsumedSource& source) = 0;
    virtual std::optional<Unmatched> consume_kept(const ConsumedSource& source, int64 held_load,
                                                  bool was_full) = 0;
    // The last call, unless the load fails.
    virtual void close() {}
};

// A prepared change has been compared already, so options must not decide again what counts as one.
void waive_options(Target& target, Purpose purpose);

// A resync, or a load that seeds a target of payloads, may read a plain copy of the table, which has none of
// the columns that only a feed has.
void waive_feed_columns(Target& target, const TableDesc& desc, const TableDesc& source);

void lock_out_writers(Oid table);

// Reads and writes the job's tables directly.
std::unique_ptr<Engine> make_local_engine(Job& job);

}  // namespace loadguard
