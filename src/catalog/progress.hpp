// How far a target's source has been read. A load maps one such value to the next, the log keeps both,
// approve installs the second and undo puts back the first.
#pragma once

#include "pg/query.hpp"
#include "pg/wire.hpp"

namespace loadguard {

struct Progress {
    // The columns of loadguard.target_state and loadguard.held_changes that hold one, as read() and params()
    // have them.
    static constexpr const char* kColumns =
        "bookmark_at, watermark, newest_record, snapshot_start, generation, inputs";

    static Progress read(pg::Row row) {
        return {row.as_int64(0), row.optional_text(1), row.optional_text(2),
                row.as_int64(3), row.as_int64(4),      row.optional_text(5)};
    }

    std::vector<pg::Param> params() const {
        return {pg::Param::instant(bookmark_at),    watermark,  newest_record,
                pg::Param::instant(snapshot_start), generation, inputs};
    }

    // The beginning, in a generation of its own.
    Progress restarted() const {
        return {DT_NOBEGIN, std::nullopt, std::nullopt, DT_NOBEGIN, generation + 1};
    }

    // Makes the move from one value to another, but leaves alone what somebody has moved or restarted
    // meanwhile.
    void move(const Progress& from, const Progress& to) {
        if (generation != from.generation) return;
        if (bookmark_at == from.bookmark_at) {
            bookmark_at = to.bookmark_at;
            // An undo has none. The next load finds the keys that it took back in the table's own history.
            if (to.inputs) inputs = to.inputs;
        }
        if (watermark == from.watermark) watermark = to.watermark;
        newest_record = to.newest_record;
        snapshot_start = to.snapshot_start;
    }

    TimestampTz bookmark_at = DT_NOBEGIN;
    std::optional<std::string> watermark;
    // For a PSA: how far in time its loads have read, by which a record is known to be late.
    std::optional<std::string> newest_record;
    // For a PSA: the earliest timestamp in its newest snapshot. A snapshot wholly before that is an old one.
    TimestampTz snapshot_start = DT_NOBEGIN;
    // Values of different generations describe different sources or columns, or lie on either side of a
    // restart.
    int64 generation = 0;
    // For a derived table: how far it has read each input. See derive/positions.hpp.
    std::optional<std::string> inputs = std::nullopt;
};

inline void carry(pg::Wire& wire, Progress& progress) {
    wire(progress.bookmark_at, progress.watermark, progress.newest_record, progress.snapshot_start,
         progress.generation, progress.inputs);
}

}  // namespace loadguard
