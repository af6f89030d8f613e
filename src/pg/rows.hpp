// Rows in flight: a view of one row, and a store and a sorter that spill to disk.
// They live until the enclosing with_scratch() ends.
#pragma once

#include "pg/scope.hpp"

extern "C" {
#include "utils/sortsupport.h"
#include "utils/tuplesort.h"
#include "utils/tuplestore.h"
}

namespace loadguard::pg {

// The values of a row, which somebody else owns.
struct Row {
    Datum* values = nullptr;
    bool* nulls = nullptr;

    // A row of NULLs in the current memory context.
    static Row allocate(int width);
    static Row of(TupleTableSlot* slot);

    Row from(int column) const { return {values + column, nulls + column}; }

    void set(int column, Datum value) const {
        values[column] = value;
        nulls[column] = false;
    }
    void set_null(int column) const {
        values[column] = 0;
        nulls[column] = true;
    }
    void set_int64(int column, int64 value) const { set(column, Int64GetDatum(value)); }
    void set_text(int column, std::string_view text) const;
    void take(int column, Row other, int other_column) const {
        values[column] = other.values[other_column];
        nulls[column] = other.nulls[other_column];
    }
    void take_all(Row other, int width) const {
        std::copy_n(other.values, width, values);
        std::copy_n(other.nulls, width, nulls);
    }
    void clear(int width) const { std::fill_n(nulls, width, true); }

    int64 as_int64(int column) const { return DatumGetInt64(values[column]); }
    Oid as_oid(int column) const { return nulls[column] ? InvalidOid : DatumGetObjectId(values[column]); }
    bool as_bool(int column) const { return !nulls[column] && DatumGetBool(values[column]); }
    ItemPointerData as_tid(int column) const {
        return *reinterpret_cast<ItemPointer>(DatumGetPointer(values[column]));
    }
    std::string as_text(int column) const;  // empty for NULL
    std::optional<int64> optional_int64(int column) const;
    std::optional<std::string> optional_text(int column) const;
};

using RowCallback = Callback<void(Row)>;

struct Field {
    std::string name;
    Oid type = InvalidOid;
    int32 typmod = -1;
    Oid collation = InvalidOid;
};

using Fields = std::vector<Field>;

TupleDesc describe(const Fields& fields);
Fields fields_of(TupleDesc description);
TupleTableSlot* virtual_slot(TupleDesc description);

// Rows in the order added. A query can read them as a relation (see Query::with).
class RowStore {
public:
    explicit RowStore(const Fields& fields) : RowStore(describe(fields)) {}
    RowStore(std::initializer_list<Field> fields) : RowStore(describe(fields)) {}
    explicit RowStore(TupleDesc description);
    RowStore(const RowStore&) = delete;
    RowStore& operator=(const RowStore&) = delete;

    void add(Row row);
    void add(std::initializer_list<Datum> values_none_null);
    void add(TupleTableSlot* slot);
    void add(MinimalTuple tuple);
    int64 size() const { return size_; }
    bool empty() const { return size_ == 0; }

    // What the callback allocates is freed after each row.
    void for_each(RowCallback visit);
    // Likewise in the order of a bigint column, and leaves the store empty.
    void drain_by(int column, RowCallback visit);
    // The row at a position, counted from 0, valid until the next read. Cheap when it is near the last.
    Row at(int64 position) { return Row::of(slot_at(position)); }
    TupleTableSlot* slot_at(int64 position);
    void clear();

    TupleDesc description() const { return description_; }
    Tuplestorestate* tuples() const { return tuples_; }

private:
    void rewind();
    bool is_in_order_of(int column);

    TupleDesc description_;
    Tuplestorestate* tuples_;
    TupleTableSlot* slot_;
    MemoryContext context_;
    MemoryContext row_context_;
    int64 size_ = 0;
    int64 next_position_ = 0;
};

struct SortKey {
    int column;
    Oid ordering;  // a less-than or greater-than operator
    Oid collation = InvalidOid;
    bool nulls_first = false;
};

using SortKeys = std::vector<SortKey>;

// The ascending order of a type. Throws if it has none.
SortKey default_order(int column, const Field& field);

// For a sort that only has to bring equal values together: the fastest collation that agrees on what is
// equal.
Oid equality_collation(Oid collation, Oid type);

// Compares rows as a RowSorter with the same keys orders them.
class RowOrder {
public:
    explicit RowOrder(const SortKeys& keys);
    int compare(Row left, Row right) const;

private:
    SortSupport support_;
    int key_count_;
};

// Must be filled outside any subtransaction that began after it was made, which would own its files.
class RowSorter {
public:
    RowSorter(TupleDesc rows, const SortKeys& keys, MemoryUse use);
    RowSorter(const RowSorter&) = delete;
    RowSorter& operator=(const RowSorter&) = delete;

    void add(Row row);
    int64 size() const { return size_; }
    // The next row in order, valid until the next call. After the last, the sorter is freed.
    std::optional<Row> next();
    // Passes all the rows on in order. What the callback allocates is freed after each.
    void drain(RowCallback visit);

    TupleDesc description() const { return description_; }

private:
    TupleDesc description_;
    // The leading keys, if several are texts in byte order. Their first bytes then go in front of each row,
    // as a number: the server abbreviates only the first key, which is often the one with few values.
    std::vector<int> abbreviated_;
    int hidden_columns_;
    TupleTableSlot* input_;
    TupleTableSlot* output_;
    Tuplesortstate* sort_;
    bool sorted_ = false;
    int64 size_ = 0;
};

// A copy of one row that outlives its origin.
class KeptRow {
public:
    explicit KeptRow(TupleDesc description);
    void keep(Row row);
    Row row() const { return row_; }

private:
    TupleDesc description_;
    MemoryContext context_;
    Row row_;
};

// Copies the values that are passed by reference into the current memory context. Call inside a gate.
void copy_values(Row to, Row from, TupleDesc description);

}  // namespace loadguard::pg
