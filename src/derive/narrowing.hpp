// Making the view cheap for a few keys.
//
// The planner moves a condition on the key down to a table only in simple cases. So the joins that lead from
// a changed row to its keys are run backwards, from the keys. They give every row of a table that could
// affect those keys. Leaving out the table's other rows therefore leaves the view's rows for those keys as
// they are.
#pragma once

#include "derive/chain.hpp"
#include "derive/plain_joins.hpp"

namespace loadguard::derive {

// A column of the key by which affected rows are known.
struct KeyColumn {
    int in_view;
    pg::Field type;
    Oid equality;
    Column in_table;
    // Takes the table's column on its left, and the view's on its right.
    Oid table_equality;
};

class Narrowing {
public:
    // Nothing if the table's rows cannot be told apart.
    static std::optional<Narrowing> of(const Scan& scan, const std::vector<PlainJoin>& joins,
                                       const std::vector<KeyColumn>& key);

    // Lower for one that finds fewer rows, and finds them faster.
    int cost(int key_columns) const;
    // Changes the view's query to read only the rows in the store, which is to be given under that name.
    void apply(const char* name, const pg::RowStore& rows) const;

    Scan scan;
    // Each starts from the keys, and gives what tells the table's rows apart.
    std::vector<Chain> from_keys;

private:
    struct Part {
        AttrNumber column;
        pg::Field type;
        Oid equality;
    };

    bool find_identity();

    std::vector<Part> identity_;
};

}  // namespace loadguard::derive
