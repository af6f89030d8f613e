// A PSA's stored records of one key, for the Folder.
#pragma once

#include "resolve/past.hpp"
#include "store/batch.hpp"

namespace loadguard {

class RecordPast final : public Past {
public:
    RecordPast(const Job& job, TableReader& table, const Batch& batch);

    void open(KeyGroup& group, const Event& earliest) override;
    Place place(const Event& event) override;
    // Defaults do no harm in a new record.
    bool has_row() const override { return true; }

private:
    const PsaDesc& psa_;
    TableReader& table_;
    TupleDesc description_;
    pg::SortKeys stored_keys_;
    pg::RowOrder position_order_, stored_order_;
    MemoryContext key_context_ = pg::new_context();

    // For the key in hand: the latest record that has been passed, and those after it.
    pg::KeptRow passed_;
    bool is_passed_new_ = false;
    std::optional<pg::RowSorter> ahead_;
    std::optional<pg::Row> next_;
};

}  // namespace loadguard
