// Reading a source once, in batches of rows converted to the types wanted.
#pragma once

#include "source/converter.hpp"
#include "source/matching.hpp"

namespace loadguard {

struct WantedColumn {
    int source_column;  // kNoColumn gives NULLs
    pg::Field field;
    bool must_be_exact = false;
};

// A value that did not convert, and is NULL in its row.
struct Flaw {
    int column;
    std::string detail;
};

using Flaws = std::vector<Flaw>;

// Rows of only NULLs and blanks are left out, unless it is told otherwise.
class SourceReader {
public:
    static constexpr int kBatchRows = 256;
    using Producer = Callback<void(Callback<void(MinimalTuple)>)>;

    SourceReader(const TableDesc& source, std::vector<WantedColumn> wanted, const TextOptions& options);

    void keep_blank_rows() { keeps_blank_rows_ = true; }

    // The query selects all of the source's columns. The callback reads the batch through this object.
    void read(pg::Query& query, Action on_batch);
    // Likewise, but holds the first rows back until it is known whether there are more than `few`.
    // If there are, it says so before the first batch.
    void read(pg::Query& query, int64 few, Action on_many, Action on_batch);
    void read(pg::RowStore& rows, int64 few, Action on_many, Action on_batch);
    // Likewise for rows that the producer passes to its argument: a file's, or those that a batch held
    // before.
    void read(Producer producer, int64 few, Action on_many, Action on_batch);
    void read(Producer producer, Action on_batch);
    void read_rows(Callback<void(pg::RowCallback)> producer, Action on_batch);

    int batch_size() const { return size_; }
    MinimalTuple raw(int index) const { return raw_[index]; }
    pg::Row source_row(int index);
    pg::Row values(int index);
    const Flaws& flaws(int index) const { return flaws_[index]; }

    TupleDesc raw_description() const { return description_; }
    bool converts() const { return !converted_columns_.empty(); }
    // Whether a row that has only blanks in this column of the source could be left out.
    bool is_text(int source_column) const { return is_text_[source_column]; }
    // The source column whose values reach a wanted column untouched, or kNoColumn.
    int untouched_source_of(int column) const;

private:
    void take(TupleTableSlot* slot, Action on_batch);
    void take(MinimalTuple tuple, Action on_batch);
    void add_to_batch(MinimalTuple tuple, Action on_batch);
    template <typename Rows>
    void read_holding(const Rows& for_each, int64 few, Action on_many, Action on_batch);
    void flush(Action on_batch);
    bool is_blank(int index);

    pg::Row wanted_row(int index) const { return wanted_rows_.from(index * count_of(wanted_)); }
    void convert_batch();
    // From the row `index` on. After an error, `index` is the row that raised it.
    void convert_column(int column, int& index);
    template <typename Cause>
    void note_flaw(int index, int column, const Cause& cause);

    std::vector<WantedColumn> wanted_;
    std::vector<std::optional<Converter>> converters_;
    std::vector<int> converted_columns_, untouched_columns_;
    const TextOptions& options_;
    TupleDesc description_;
    // A file's line number is no value.
    int first_value_;
    bool keeps_blank_rows_ = false;
    // By source column.
    std::vector<bool> is_text_, is_parsed_;

    MemoryContext batch_context_;
    int size_ = 0;
    size_t bytes_ = 0;
    MinimalTuple raw_[kBatchRows] = {};
    bool deformed_[kBatchRows] = {};
    Flaws flaws_[kBatchRows];
    pg::Row source_rows_, wanted_rows_;
};

// A minimal tuple, seen as the heap tuple that the server's access functions take.
inline HeapTupleData as_heap_tuple(MinimalTuple tuple) {
    HeapTupleData whole{};
    whole.t_len = tuple->t_len + MINIMAL_TUPLE_OFFSET;
    whole.t_data = reinterpret_cast<HeapTupleHeader>(reinterpret_cast<char*>(tuple) - MINIMAL_TUPLE_OFFSET);
    return whole;
}

}  // namespace loadguard
