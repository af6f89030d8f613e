// How far a derived table has read each of its inputs. This is the part of its Progress that is called
// inputs.
#pragma once

#include "pg/query.hpp"

namespace loadguard::derive {

struct Position {
    bool operator==(const Position& other) const {
        return table == other.table && form == other.form && loads == other.loads &&
               direct_writes == other.direct_writes && rejects == other.rejects && settings == other.settings;
    }

    // InvalidOid for the view's own definition.
    Oid table = InvalidOid;
    // Whatever must stay the same for the rest to be comparable, or else a checksum of the rows. Empty if
    // changes can go unseen.
    std::string form{};

    // The rest are for a registered table. Its loads take turns, and each has a later instant than the last.
    int64 target_id = 0;
    TimestampTz stamped_at = DT_NOBEGIN;
    int64 loads = 0;
    int64 direct_writes = 0;
    // For the derived table itself: a digest of the keys of its open rejects, which say what is left to
    // recompute.
    std::string rejects{};
    // For the view: digest_of_unfixed_settings().
    std::string settings{};
};

// As JSON, which loadguard.derived_reads reads too.
std::string encode_positions(const std::vector<Position>& positions);
std::vector<Position> decode_positions(const std::optional<std::string>& text);

// Whether a load of that table, which went from one to the other, read nothing new.
bool have_same_inputs(Oid derived, const std::optional<std::string>& before,
                      const std::optional<std::string>& after);

}  // namespace loadguard::derive
