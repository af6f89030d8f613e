// How a derived table follows its view. It is worked out afresh for each load, and nothing of it is stored.
#pragma once

#include <map>

#include "catalog/target.hpp"
#include "derive/narrowing.hpp"

namespace loadguard::derive {

// As loadguard.explain() names them.
enum class Strategy : uint8 { Keys, Checksum, Full };

struct Input {
    // Whether loads keep the history of the rows that the view reads.
    bool is_tracked() const { return target.has_value(); }

    Oid table = InvalidOid;
    std::string name{};
    std::optional<Target> target{};
    Strategy strategy = Strategy::Keys;
    std::string reason{};
    std::vector<AttrNumber> columns{};
    // From its changed rows to the keys that they affect.
    std::vector<Chain> to_keys{};
};

class ViewPlan {
public:
    // Locks all that the view reads.
    ViewPlan(const Target& target, Oid view);

    // Why the view's shape needs full loads, whenever that is. Empty if it does not.
    std::string why_full() const;
    // Of an input, as CREATE INDEX statements.
    Strings missing_indexes(const Input& input) const;

    // SELECT * FROM the view, with views expanded. Columns that only the key needs may follow.
    Query* query;
    // Why no load can go by keys, whatever has changed. Empty if one can.
    std::string always_full;
    std::vector<Input> inputs;
    std::map<Oid, Oid> readers;
    // Those of the key's columns that every change can be followed to. A row is affected if these match.
    std::vector<KeyColumn> key;
    std::vector<Narrowing> narrowings;

private:
    struct Followed {
        Scan scan;
        std::vector<PlainJoin> joins;
        // Why it could not be.
        std::string problem;
    };

    void find_inputs(const Target& target);
    void find_key(const Target& target, Oid view);
    std::vector<Scan> readable_scans(Oid view);
    Followed follow(const Scan& scan);
    void keep_known_key_columns();
    void add_chains(Followed& scan);
    void choose_narrowings();
    std::optional<Narrowing> narrowing_for(const Scan& scan) const;
    Input& input_of(Oid table);

    std::vector<Followed> scans_;
};

// Throws if the option on_full is 'fail' and the view's shape needs full loads.
void require_by_keys(const Target& target, const ViewPlan& plan);

}  // namespace loadguard::derive
