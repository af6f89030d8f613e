// The last values of the keys that were changed, for the new keys to take over.
#pragma once

#include "model/job.hpp"
#include "pg/paged_map.hpp"
#include "pg/row_array.hpp"

namespace loadguard {

struct LastValues {
    // The target's columns.
    pg::Row row;
    // Given, Absent if no value is known, or Doubtful.
    Cells cells;
    // If the key itself came of a key change: its link, and the columns for which that has the last word.
    int64 earlier_link = 0;
    ColumnSet taken_over{};
    // The delete's Partial::step, or 0 if the key has later events in the load.
    int64 last_step = 0;
};

class Takeovers {
public:
    explicit Takeovers(const TableDesc& desc);

    // Where several keys have one link, nothing says whose values are meant.
    void add(int64 link, int64 key_hash, const LastValues& values);
    // With what its earlier key changes gave it. The row is in the current memory context.
    std::optional<LastValues> find(int64 link);

private:
    int64 store(int64 key_hash, const LastValues& values);
    std::optional<LastValues> stored(int64 link);
    void complete_chain(int64 link);

    int width_;
    pg::RowArray rows_;
    pg::Row row_;
    pg::PagedMap index_of_;
    pg::PagedArray<int64> chain_;
    MemoryContext step_context_ = pg::new_context();
};

}  // namespace loadguard
