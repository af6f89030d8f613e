// The defaults that the coordinator has computed for a shard's new rows.
#pragma once

#include <map>

#include "citus/shard.hpp"
#include "pg/packing.hpp"

namespace loadguard {

class BorrowedDefaults {
public:
    // Makes the table's columns take them.
    BorrowedDefaults(const std::vector<BorrowedDefault>& defaults, TableDesc& desc);

    // Reads the values that have been drawn for the volatile ones.
    void receive(Shard& shard);
    // While the action runs, loadguard.next_default() hands those out.
    void lend(Action action);

    pg::Row next(int column, Oid type);
    // A write that is rolled back gives its values back, so that a row that is tried again needs no more.
    void end_subtransaction(int level, bool is_committed);

private:
    struct Drawn {
        explicit Drawn(const pg::Field& field) : field(field), values({field}) {}

        struct Mark {
            int level;
            int64 used;
        };

        pg::Field field;
        pg::RowStore values;
        int64 used = 0;
        // How many had been used when a subtransaction first took one.
        std::vector<Mark> marks;
    };

    std::map<int, Drawn> drawn_;
};

}  // namespace loadguard
