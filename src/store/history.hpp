// Copying the versions that a load ended into the history.
#pragma once

#include "store/proposal.hpp"

namespace loadguard {

// The order_by columns that the history shows of a flagged delete; empty if it shows none.
Positions shown_delete_order(const Job& job, const Feed& feed);

class HistoryWriter {
public:
    HistoryWriter(const Job& job, TableReader& table, Positions delete_order);

    // The load's snapshot still sees the version at that address. Of the event, only the kind and the
    // position are read.
    void add(RowAddress address, const Event& ended_by);
    void flush();

private:
    std::string insert_sql() const;

    const Job& job_;
    TableReader& table_;
    Positions delete_order_;
    std::string sql_;
    pg::RowStore versions_;
    pg::Row row_;
};

}  // namespace loadguard
