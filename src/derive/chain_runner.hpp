// Running a Chain, one query for each step. The distinct rows so far are kept in a store between steps, so
// the planner always knows how many there are, and a table's old versions can be joined beside its current
// rows.
#pragma once

#include <map>

#include "derive/chain.hpp"

namespace loadguard::derive {

struct StoredRows {
    pg::RowStore* rows = nullptr;
    // For rows of a table: which of its columns they have, in order.
    std::vector<AttrNumber> columns{};
};

class ChainRunner {
public:
    // A table is read with the privileges of its role in `readers`, or else of the current one.
    ChainRunner(Snapshot snapshot, std::map<Oid, Oid> readers)
        : snapshot_(snapshot), readers_(std::move(readers)) {}

    // Steps that join this table will also join its changed rows. `old` are those of them that have gone.
    void add_versions(Oid table, StoredRows changed, StoredRows old) {
        versions_[table] = {std::move(changed), std::move(old)};
    }
    // A step that gives more rows raises ERRCODE_PROGRAM_LIMIT_EXCEEDED.
    void limit_to(int64 rows) { most_rows_ = rows; }

    // The stores stand for relations of those numbers. An output can come more than once.
    void run(const Chain& chain, const std::map<int, StoredRows>& stores, pg::RowCallback visit) const;

private:
    struct Lookup;
    struct Versions {
        StoredRows changed, old;
    };

    void run_step(const Chain& chain, const Step& step, const StoredRows* stored, Lookup lookup,
                  pg::RowCallback visit) const;
    void run_absence(const Step& step, Lookup lookup, pg::RowCallback visit) const;
    // Each source stands in for the step's relation in turn. Null is the relation itself.
    void run_join(const Step& step, const std::vector<const StoredRows*>& sources, Lookup lookup,
                  pg::RowCallback visit) const;
    const Versions* versions_of(const Relation& relation) const;
    std::set<uint64> null_patterns(const Lookup& lookup, const Nodes& values) const;
    void run_query(const Lookup& lookup, pg::RowCallback visit) const;
    int add_relation(Query* query, const Lookup& lookup) const;

    Snapshot snapshot_;
    std::map<Oid, Oid> readers_;
    std::map<Oid, Versions> versions_;
    int64 most_rows_ = PG_INT64_MAX;
};

pg::Fields fields_like(const Nodes& expressions);

}  // namespace loadguard::derive
