#include "resolve/takeovers.hpp"

namespace loadguard {
namespace {

enum { kKeyHash, kCells, kEarlierLink, kTakenOver, kLastStep, kTakeoverFields };

constexpr int64 kNoValues = -1;

}  // namespace

Takeovers::Takeovers(const TableDesc& desc)
    : width_(desc.width()),
      rows_(pg::describe(joined(desc.fields(), {{"_lg_key", INT8OID},
                                                {"_lg_cells", TEXTOID},
                                                {"_lg_link", INT8OID},
                                                {"_lg_taken_over", BYTEAOID},
                                                {"_lg_step", INT8OID}}))),
      row_(pg::Row::allocate(width_ + kTakeoverFields)) {}

int64 Takeovers::store(int64 key_hash, const LastValues& values) {
    row_.take_all(values.row, width_);
    const pg::Row own = row_.from(width_);
    own.set_int64(kKeyHash, key_hash);
    own.set_text(kCells, values.cells.letters());
    own.set_int64(kEarlierLink, values.earlier_link);
    own.set(kTakenOver, values.taken_over.to_datum());
    own.set_int64(kLastStep, values.last_step);
    return rows_.add(row_);
}

void Takeovers::add(int64 link, int64 key_hash, const LastValues& values) {
    const std::optional<int64> known = index_of_.find(link);
    if (!known) return index_of_.set(link, store(key_hash, values));
    if (*known != kNoValues && rows_.at(*known).as_int64(width_ + kKeyHash) != key_hash)
        index_of_.set(link, kNoValues);
}

std::optional<LastValues> Takeovers::stored(int64 link) {
    const int64 index = index_of_.find(link).value_or(kNoValues);
    if (index == kNoValues) return std::nullopt;
    const pg::Row row = rows_.at(index), own = row.from(width_);
    return LastValues{row, Cells(own.as_text(kCells)), own.as_int64(kEarlierLink),
                      ColumnSet::from_datum(own.values[kTakenOver]), own.as_int64(kLastStep)};
}

std::optional<LastValues> Takeovers::find(int64 link) {
    std::optional<LastValues> values = stored(link);
    if (!values || values->earlier_link == 0) return values;
    complete_chain(link);
    return stored(link);
}

// Walks back to a key whose values are complete, and then forward again, storing each key's complete values.
// So each link is followed once. Those on the way back have no values meanwhile, which would end a cycle.
void Takeovers::complete_chain(int64 link) {
    const auto step = [&](Action action) {
        pg::check_for_interrupts();
        pg::in_context(step_context_, action);
        MemoryContextReset(step_context_);
    };
    for (int64 next = link; next != 0;) {
        step([&] {
            const std::optional<LastValues> values = stored(next);
            if (!values || values->earlier_link == 0) return void(next = 0);
            chain_.push(next);
            chain_.push(index_of_.find(next).value_or(kNoValues));
            index_of_.set(std::exchange(next, values->earlier_link), kNoValues);
        });
    }
    while (!chain_.empty()) {
        step([&] {
            const int64 index = chain_.pop(), own_link = chain_.pop();
            index_of_.set(own_link, index);
            std::optional<LastValues> values = stored(own_link);
            if (!values) return;
            const std::optional<LastValues> earlier = stored(std::exchange(values->earlier_link, 0));
            for (const int column : values->taken_over.positions()) {
                if (!earlier || earlier->cells[column] == Cell::Absent) continue;
                values->row.take(column, earlier->row, column);
                values->cells.set(column, earlier->cells[column]);
            }
            index_of_.set(own_link, store(0, *values));
        });
    }
}

}  // namespace loadguard
