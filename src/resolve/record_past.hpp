// A PSA's stored records of one key, for the Folder.
#pragma once

#include "resolve/past.hpp"
#include "store/batch.hpp"

namespace loadguard {

class RecordPast final : public Past {
public:
    RecordPast(const Job& job, TableReader& table, Batch& batch);

    void open(KeyGroup& group, const Event& earliest) override;
    Place place(const Event& event) override;
    // Defaults do no harm in a new record.
    bool has_row() const override { return true; }

private:
    void find_dropped_repeat(pg::Row key);
    void pass_next();
    bool came_before(const Event& event, pg::Row record) const;

    const PsaDesc& psa_;
    TableReader& table_;
    Tombstones& tombstones_;
    TupleDesc description_;
    pg::SortKeys stored_keys_;
    pg::RowOrder position_order_, stored_order_;
    MemoryContext key_context_ = pg::new_context();

    // For the key in hand: the latest record that has been passed, and those after it.
    pg::KeptRow passed_;
    bool has_passed_ = false, is_passed_new_ = false;
    // Whether the passed record is a snapshot's delete that has yet to take effect.
    bool is_absence_ahead_ = false;
    std::optional<pg::RowSorter> ahead_;
    std::optional<pg::Row> next_;
    // Its latest record that was dropped as a repeat, while that has not been passed.
    pg::KeptRow repeat_;
    bool is_repeat_ahead_ = false;
};

}  // namespace loadguard
