// Where a derived table's inputs stand as of one snapshot, and whether history tells all that has happened
// since its last load.
#pragma once

#include "derive/changed_rows.hpp"
#include "derive/view_plan.hpp"

namespace loadguard::derive {

// For Position::rejects.
std::string digest_of_rejected_keys(const Target& target, Snapshot snapshot);

class Survey {
public:
    // Within a write, neither this load nor the next can tell which part of it has been seen.
    Survey(const Target& target, const ViewPlan& plan, Snapshot snapshot, bool is_within_write);

    std::string positions() const { return encode_positions(now_); }
    int64 rows_of(Oid table) const { return rows_.at(table); }
    int64 rows_of_inputs() const;

    // Fills `loads`. Returns why the load must be a full one, or else nothing.
    std::string compare_with(const std::optional<std::string>& earlier);

    // By table, the derived table's own included: the loads that have changed it since.
    std::map<Oid, Loads> loads;

private:
    Position position_of(const Target& registered, const std::string& definition);
    Position checksum_of(const Input& input);
    std::string definition_of_columns(const Input& input) const;
    std::string definition_of_table() const;
    std::string compare(const Position& before, const Position& now);
    std::string compare_sizes() const;

    const Target& target_;
    const ViewPlan& plan_;
    Snapshot snapshot_;
    bool is_within_write_;
    std::vector<Position> now_;
    std::map<Oid, int64> rows_;
};

// The share of a table beyond which it is quicker to read all of it.
inline bool is_large_share(int64 part, int64 whole) { return part > 1000 && part > whole / 10; }

}  // namespace loadguard::derive
