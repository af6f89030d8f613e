// The rows that a set-returning function gives back.
#pragma once

#include "pg/query.hpp"

namespace loadguard {

// Make it outside any with_scratch(), which would free it.
class ResultSet {
public:
    explicit ResultSet(FunctionCallInfo call_info);

    // The row has no place for dropped columns.
    void add(pg::Row row);
    void add_all(pg::Query& query);

private:
    Tuplestorestate* tuples_;
    TupleDesc description_;
    pg::Row row_;
};

}  // namespace loadguard
