// Which registered tables are loaded after which.
#pragma once

#include <map>
#include <set>

#include "pg/error.hpp"

namespace loadguard {

class Dependencies {
public:
    enum class Kinds : uint8 { All, ButForeignKeys };

    // As they are now, in the whole database.
    static Dependencies read(Kinds kinds = Kinds::All);

    // All that any of the tables depends on, and all that depends on one, directly or not. One of those given
    // is among them only if it is reached from another, or lies on a cycle.
    std::set<Oid> upstream_of(const std::vector<Oid>& tables) const;
    std::set<Oid> downstream_of(const std::vector<Oid>& tables) const;

    // Those among the given tables that the table depends on, directly or through tables not among them.
    std::vector<Oid> nearest_among(Oid table, const std::set<Oid>& tables) const;

    // Each once, after those it depends on and otherwise as given. Throws if two depend on each other.
    std::vector<Oid> in_order(const std::vector<Oid>& tables) const;

    // Throws if the table depends on the other one, and that one on it.
    void require_no_cycle(Oid table, Oid other) const;

private:
    const std::vector<Oid>& direct(Oid table) const;
    // The tables after `from` on a shortest way to `to`. Empty if there is none.
    std::vector<Oid> path(Oid from, Oid to) const;

    std::map<Oid, std::vector<Oid>> depends_on_, dependents_;
};

}  // namespace loadguard
