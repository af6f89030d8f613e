#include "source/source_reader.hpp"

#include "catalog/activity.hpp"
#include "model/file_rows.hpp"
#include "pg/names.hpp"
#include "pg/prefetch.hpp"
#include "pg/varlena.hpp"

namespace loadguard {
namespace {

constexpr size_t kBatchBytes = size_t{256} * 1024;

}  // namespace

SourceReader::SourceReader(const TableDesc& source, std::vector<WantedColumn> wanted,
                           const TextOptions& options)
    : wanted_(std::move(wanted)),
      converters_(wanted_.size()),
      options_(options),
      description_(pg::describe(source.fields())),
      first_value_(is_file(source) ? 1 : 0),
      is_parsed_(source.width()),
      // Its first block holds a usual batch, and is never given back.
      batch_context_(pg::call([] {
          return AllocSetContextCreate(CurrentMemoryContext, "pg_loadguard batch", kBatchBytes, kBatchBytes,
                                       kBatchBytes);
      })),
      source_rows_(pg::Row::allocate(kBatchRows * source.width())),
      wanted_rows_(pg::Row::allocate(kBatchRows * count_of(wanted_))) {
    for (const Column& column : source.columns) {
        is_text_.push_back(is_text_type(column.base_type) && column.base_type != NAMEOID);
    }
    for (int column = 0; column < count_of(wanted_); column++) {
        const auto& [source_column, field, must_be_exact] = wanted_[column];
        if (source_column == kNoColumn) continue;
        Converter converter(source.columns[source_column], field, options);
        if (must_be_exact) converter.refuse_loss(source.columns[source_column], field);
        if (converter.parses_text()) is_parsed_[source_column] = true;
        if (!converter.changes_nothing()) converters_[column] = converter;
        (converters_[column] ? converted_columns_ : untouched_columns_).push_back(column);
    }
}

int SourceReader::untouched_source_of(int column) const {
    return converters_[column] ? kNoColumn : wanted_[column].source_column;
}

void SourceReader::read(pg::Query& query, Action on_batch) {
    read(
        query, 0, [] {}, on_batch);
}

template <typename Rows>
void SourceReader::read_holding(const Rows& for_each, int64 few, Action on_many, Action on_batch) {
    pg::RowStore held(description_);
    const auto release = [&] {
        for (int64 position = 0; position < held.size(); position++) take(held.slot_at(position), on_batch);
        held.clear();
    };
    bool many = false;
    for_each([&](auto row) {
        if (!many) {
            if (held.size() < few) return held.add(row);
            many = true;
            on_many();
            release();
        }
        take(row, on_batch);
    });
    release();
    flush(on_batch);
}

void SourceReader::read(pg::Query& query, int64 few, Action on_many, Action on_batch) {
    read_holding([&](Callback<void(TupleTableSlot*)> visit) { query.for_each_slot(visit); }, few, on_many,
                 on_batch);
}

void SourceReader::read(pg::RowStore& rows, int64 few, Action on_many, Action on_batch) {
    if (rows.size() > few) on_many();
    for (int64 position = 0; position < rows.size(); position++) take(rows.slot_at(position), on_batch);
    flush(on_batch);
}

void SourceReader::read(Producer producer, int64 few, Action on_many, Action on_batch) {
    read_holding(producer, few, on_many, on_batch);
}

void SourceReader::read(Producer producer, Action on_batch) {
    producer([&](MinimalTuple tuple) { take(tuple, on_batch); });
    flush(on_batch);
}

void SourceReader::read_rows(Callback<void(pg::RowCallback)> producer, Action on_batch) {
    TupleTableSlot* slot = pg::call(ExecStoreAllNullTuple, pg::virtual_slot(description_));
    producer([&](pg::Row row) {
        pg::Row::of(slot).take_all(row, description_->natts);
        take(slot, on_batch);
    });
    flush(on_batch);
}

void SourceReader::take(TupleTableSlot* slot, Action on_batch) {
    const Override<MemoryContext> context(CurrentMemoryContext, batch_context_);
    pg::prefetch_next_rows(slot);
    add_to_batch(pg::call([&] { return ExecCopySlotMinimalTuple(slot); }), on_batch);
}

void SourceReader::take(MinimalTuple tuple, Action on_batch) {
    add_to_batch(pg::call([&] {
                     return static_cast<MinimalTuple>(
                         memcpy(MemoryContextAlloc(batch_context_, tuple->t_len), tuple, tuple->t_len));
                 }),
                 on_batch);
}

void SourceReader::add_to_batch(MinimalTuple tuple, Action on_batch) {
    raw_[size_] = tuple;
    deformed_[size_] = false;
    const Override<MemoryContext> context(CurrentMemoryContext, batch_context_);
    if (keeps_blank_rows_ || !is_blank(size_)) size_++;
    // A value stored out of line could be of any size once it is read.
    bytes_ += (tuple->t_infomask & HEAP_HASEXTERNAL) != 0 ? kBatchBytes : tuple->t_len;
    if (size_ == kBatchRows || bytes_ >= kBatchBytes) flush(on_batch);
}

void SourceReader::flush(Action on_batch) {
    pg::check_for_interrupts();
    pg::in_context(batch_context_, [&] {
        if (size_ == 0) return;
        if (!converted_columns_.empty())
            pg::with_fixed_formats(options_.time_zone.c_str(), [&] { convert_batch(); });
        on_batch();
        count_rows_done(size_);
    });
    for (int index = 0; index < size_; index++) flaws_[index].clear();
    size_ = 0;
    bytes_ = 0;
    MemoryContextReset(batch_context_);
}

bool SourceReader::is_blank(int index) {
    MinimalTuple tuple = raw_[index];
    const int stored_columns = std::min(tuple->t_infomask2 & HEAP_NATTS_MASK, description_->natts);
    for (int column = first_value_; column < stored_columns; column++) {
        if ((tuple->t_infomask & HEAP_HASNULL) != 0 && att_isnull(column, tuple->t_bits)) continue;
        if (!is_text_[column]) return false;
        const Datum text = source_row(index).values[column];
        const std::string_view trimmed = trim(pg::call(pg::bytes_of, text));
        if (!trimmed.empty() && !(is_parsed_[column] && contains(options_.null_strings, trimmed)))
            return false;
    }
    return true;
}

pg::Row SourceReader::source_row(int index) {
    const pg::Row row = source_rows_.from(index * description_->natts);
    if (!std::exchange(deformed_[index], true)) {
        HeapTupleData tuple = as_heap_tuple(raw_[index]);
        // It cannot raise: the description has no default to fill in.
        heap_deform_tuple(&tuple, description_, row.values, row.nulls);
    }
    return row;
}

pg::Row SourceReader::values(int index) {
    const pg::Row source = source_row(index);
    const pg::Row row = wanted_row(index);
    for (const int column : untouched_columns_) row.take(column, source, wanted_[column].source_column);
    return row;
}

template <typename Cause>
void SourceReader::note_flaw(int index, int column, const Cause& cause) {
    const int from = wanted_[column].source_column;
    const pg::Row source = source_row(index);
    const std::string value =
        source.nulls[from] ? "NULL"
                           : pg::value_text(source.values[from], TupleDescAttr(description_, from)->atttypid);
    wanted_row(index).set_null(column);
    flaws_[index].push_back({column, conversion_detail(wanted_[column].field.name, value, cause)});
}

// Column by column, in one subtransaction. Only a value that raises an error costs another.
void SourceReader::convert_batch() {
    for (int index = 0; index < size_; index++) source_row(index);
    auto column = converted_columns_.begin();
    int index = 0;
    const auto convert_rest = [&] {
        for (; column != converted_columns_.end(); ++column, index = 0) convert_column(*column, index);
    };
    while (const std::optional<Error> error =
               pg::attempt_on_data([&] { pg::call(convert_rest); }, &Error::could_be_bad_input))
        note_flaw(index++, *column, *error);
}

void SourceReader::convert_column(int column, int& index) {
    Converter& converter = *converters_[column];
    const pg::Row source = source_rows_.from(wanted_[column].source_column);
    const pg::Row wanted = wanted_rows_.from(column);
    const int source_width = description_->natts, wanted_width = count_of(wanted_);
    for (; index < size_; index++) {
        const Parsed result =
            converter.convert(source.values[index * source_width], source.nulls[index * source_width]);
        wanted.values[index * wanted_width] = result.value();
        wanted.nulls[index * wanted_width] = result.is_null();
        if (result.problem() != nullptr) note_flaw(index, column, result.problem());
    }
}

}  // namespace loadguard
