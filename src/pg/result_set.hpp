// The rows that a set-returning function gives back.
#pragma once

#include "pg/query.hpp"

namespace loadguard::pg {

// Make it outside any with_scratch(), which would free it.
class ResultSet {
public:
    explicit ResultSet(FunctionCallInfo call_info);

    // The row has no place for dropped columns.
    void add(Row row);
    void add_all(Query& query);

private:
    Tuplestorestate* tuples_;
    TupleDesc description_;
    Row row_;
};

}  // namespace loadguard::pg
