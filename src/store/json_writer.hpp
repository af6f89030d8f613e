// A row as jsonb, for a reject's source_row.
#pragma once

#include "pg/rows.hpp"

namespace loadguard {

struct JsonRow {
    Datum object = 0;
    // The columns that were too large for jsonb, of which it has only the start.
    Strings cut;
};

class JsonWriter {
public:
    JsonWriter();

    JsonRow write(pg::Row row, TupleDesc description) const;

private:
    FmgrInfo* to_jsonb_;
};

}  // namespace loadguard
