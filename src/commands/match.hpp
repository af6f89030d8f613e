// Column values that a user gave as a JSON object, to find rows by.
#pragma once

#include "catalog/target.hpp"
#include "table/table_desc.hpp"

namespace loadguard {

class Match {
public:
    // Throws unless the object names columns of the table, each with a value of its type. The argument's name
    // is for errors.
    Match(const Target& target, const TableDesc& desc, const std::string& object, const char* argument);

    const Positions& columns() const { return columns_; }
    // Whether those are exactly the key's.
    bool is_key() const { return is_key_; }
    // The value of each of columns(), in order.
    const std::vector<pg::Param>& params() const { return params_; }
    // That a row, which has the target's columns, has all the values.
    std::string condition(const std::string& alias) const;

private:
    void read_columns(const Strings& names, const char* argument);

    const TableDesc& desc_;
    Positions columns_;
    bool is_key_;
    std::vector<pg::Param> params_;
};

}  // namespace loadguard
