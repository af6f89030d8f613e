// Copying the versions that a load ended into the history.
#pragma once

#include "store/proposal.hpp"

namespace loadguard {

// The order_by columns by which a flagged delete is remembered in the history; empty if none is.
Positions remembered_delete_order(const Job& job, const Feed& feed);
// A flagged delete's own value of such a column, as text, from a row of the history.
std::string delete_order_sql(const Target& target, const std::string& column, const std::string& prefix = "");

class HistoryWriter {
public:
    HistoryWriter(const Job& job, TableReader& table, Positions delete_order);

    // The load's snapshot still sees the version at that address. Of the change, only the delete_order is
    // read.
    void add(RowAddress address, bool is_delete, Origin origin, pg::Row change);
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
