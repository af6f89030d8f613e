// A set of column positions, small enough to travel with each row as a bytea.
#pragma once

#include "pg/names.hpp"
#include "pg/varlena.hpp"
#include "table/table_desc.hpp"

namespace loadguard {

class ColumnSet {
public:
    ColumnSet() = default;
    explicit ColumnSet(const Positions& positions) {
        for (const int position : positions) add(position);
    }
    static ColumnSet from_datum(Datum bytea) {
        ColumnSet set;
        set.bits_ = pg::call(pg::bytes_of, bytea);
        return set;
    }
    Datum to_datum() const { return pg::text_datum(bits_); }

    void add(int position) {
        const size_t byte = position / 8;
        if (byte >= bits_.size()) bits_.resize(byte + 1);
        bits_[byte] = static_cast<char>(bits_[byte] | 1 << position % 8);
    }
    void add_all(const ColumnSet& other) {
        if (other.bits_.size() > bits_.size()) bits_.resize(other.bits_.size());
        for (size_t byte = 0; byte < other.bits_.size(); byte++)
            bits_[byte] = static_cast<char>(bits_[byte] | other.bits_[byte]);
    }
    bool has(int position) const {
        const size_t byte = position / 8;
        return byte < bits_.size() && (bits_[byte] & 1 << position % 8) != 0;
    }
    bool has_any(const Positions& positions) const {
        return any_of(positions, [&](int position) { return has(position); });
    }
    bool empty() const { return bits_.empty(); }

    Positions positions() const {
        Positions result;
        for (int position = 0; position < count_of(bits_) * 8; position++) {
            if (has(position)) result.push_back(position);
        }
        return result;
    }

private:
    std::string bits_;
};

}  // namespace loadguard
