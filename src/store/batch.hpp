// One landing on its way into a PSA: how its records are placed in time, and what is to be appended.
#pragma once

#include "source/feed.hpp"
#include "source/scope.hpp"
#include "store/own_columns.hpp"
#include "store/psa_desc.hpp"
#include "store/rejects.hpp"
#include "store/tombstones.hpp"

namespace loadguard {

struct Batch {
    // The key is that of the timeline index.
    Batch(const Job& job, const PsaDesc& psa, const Key& timeline);

    // Notes a landing record that is stored, or needs no storing.
    void accept(Origin origin, pg::Row row);
    // The columns that decide whether a record differs from another, given those that it supplies.
    Positions compared_columns(const ColumnSet& given) const;

    const PsaDesc& psa;
    Feed feed;
    ColumnSet supplied;
    Rejects rejects;
    Tombstones tombstones;
    // The columns by which an incoming record is the same as, before or after another of its key.
    Positions position;
    // Those that order records whose ids are derived.
    Positions sequence;
    // Whether the landing itself says where in time its records belong.
    bool has_own_positions;
    // Whether these are retries from a landing that ordered its records by the sequence alone.
    bool retries_by_sequence = false;
    // Whether a delta has a reject without a key, whose retry could then belong to any.
    bool has_keyless_reject = false;
    // Whether it is a whole snapshot, and not an old one.
    bool speaks_for_all_keys = false;

    std::optional<Greatest> newest;
    std::optional<Scope> scope;

    // The records to append: the feed's fields, then whether the key was not live and whether it is a delete.
    pg::RowStore appended;
    ColumnSet written;
    OwnColumns own;

    Tally tally;

private:
    void order_retries(const Job& job);
};

}  // namespace loadguard
