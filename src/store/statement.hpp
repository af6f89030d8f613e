// The one SQL statement that writes a set of changes to the target.
#pragma once

#include "store/history.hpp"

namespace loadguard {

// In the order in which they are written. A row on a cycle of unique values takes a detour: it is taken out,
// and put back with its new values once the other updates are done.
enum class Step : uint8 { Delete, TakeOut, Update, PutBack, Insert };
constexpr int kStepCount = 5;

inline Step step_for(Operation operation) {
    return operation == Operation::Insert   ? Step::Insert
           : operation == Operation::Update ? Step::Update
                                            : Step::Delete;
}

class Statement {
public:
    Statement(const Job& job, const Key& key, const Proposal& proposal);

    // Takes a row of the change set. Within a step, rows are written in the order added.
    void add(Step step, pg::Row change);
    pg::RowStore* rows(Step step) const { return rows_[static_cast<int>(step)].get(); }

    // Runs as the caller. Throws concurrent_write() if a row is no longer as it was read.
    void run();
    // What run() really wrote: a trigger may have skipped rows.
    int64 written(Operation operation) const;
    // By change number: whether its stored row was replaced or deleted.
    bool has_ended(int64 change) const { return ended_.test(change) && !no_ops_.test(change); }
    // For an update that has left its row as it was.
    void take_as_skipped(int64 change);
    const WrittenRows& written_rows() const { return written_rows_; }
    // Copies the versions that run() ended into the history.
    void write_history(TableReader& table);
    // Gives back the memory and files of the rows.
    void clear();

private:
    using Parameters = std::vector<pg::Param>;

    Positions columns_to_write(Step step) const;
    Positions columns_to_leave_out(Step step) const;
    std::string finds_stored_row(Step step, Parameters& parameters) const;
    std::string step_sql(Step step, Parameters& parameters) const;
    std::string sql(Parameters& parameters) const;
    void note_written(pg::Row returned);

    const Job& job_;
    const TableDesc& desc_;
    const Key& key_;
    const Proposal& proposal_;
    MemoryContext context_ = CurrentMemoryContext;
    ResourceOwner owner_ = CurrentResourceOwner;
    Positions order_columns_;
    std::unique_ptr<pg::RowStore> rows_[kStepCount];
    // The columns that a step does not read, which are NULL in its rows.
    Positions left_out_[kStepCount];
    pg::Row row_;
    int64 written_[kStepCount] = {};
    pg::PagedBits ended_, no_ops_;
    WrittenRows written_rows_;
};

}  // namespace loadguard
