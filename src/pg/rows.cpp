#include "pg/rows.hpp"

#include "pg/names.hpp"
#include "pg/varlena.hpp"

extern "C" {
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "parser/parse_oper.h"
#include "utils/datum.h"
}

namespace loadguard::pg {
namespace {

int kilobytes_for(MemoryUse use) { return static_cast<int>(memory_for(use) / 1024); }

TupleTableSlot* minimal_slot(TupleDesc description) {
    return call(MakeSingleTupleTableSlot, description, &TTSOpsMinimalTuple);
}

void visit_and_reset(MemoryContext context, RowCallback visit, Row row) {
    check_for_interrupts();
    in_context(context, [&] { visit(row); });
    MemoryContextReset(context);
}

std::vector<int> columns_to_abbreviate(TupleDesc rows, const SortKeys& keys) {
    std::vector<int> columns;
    for (const SortKey& key : keys) {
        if (key.ordering != TextLessOperator || key.collation != C_COLLATION_OID || key.nulls_first) break;
        columns.push_back(key.column);
    }
    return columns.size() > 1 && rows->natts < MaxTupleAttributeNumber ? columns : std::vector<int>{};
}

// Never less for a row that sorts later. A zero byte, which no text holds, ends each. Call inside a gate.
int64 abbreviation(Row row, const std::vector<int>& columns) {
    uint64 bytes = 0;
    int free_bits = 64;
    for (size_t i = 0; i < columns.size() && free_bits > 0; i++, free_bits -= 8) {
        if (row.nulls[columns[i]]) {
            bytes |= PG_UINT64_MAX >> (64 - free_bits);
            break;
        }
        for (const char byte : bytes_of(row.values[columns[i]]).substr(0, free_bits / 8)) {
            free_bits -= 8;
            bytes |= uint64{static_cast<uint8>(byte)} << free_bits;
        }
    }
    return static_cast<int64>(bytes >> 1);
}

TupleDesc with_abbreviation(TupleDesc rows) {
    Fields fields = {{"_lg_abbreviation", INT8OID}};
    append(fields, fields_of(rows));
    return describe(fields);
}

Tuplesortstate* begin_sort(TupleDesc rows, const SortKeys& keys, MemoryUse use) {
    auto* numbers = allocate<AttrNumber>(keys.size());
    auto* orderings = allocate<Oid>(keys.size());
    auto* collations = allocate<Oid>(keys.size());
    auto* nulls_first = allocate<bool>(keys.size());
    for (size_t i = 0; i < keys.size(); i++) {
        numbers[i] = static_cast<AttrNumber>(keys[i].column + 1);
        orderings[i] = keys[i].ordering;
        collations[i] = keys[i].collation;
        nulls_first[i] = keys[i].nulls_first;
    }
    return call(tuplesort_begin_heap, rows, count_of(keys), numbers, orderings, collations, nulls_first,
                kilobytes_for(use), nullptr, TUPLESORT_NONE);
}

}  // namespace

Row Row::allocate(int width) {
    const Row row{pg::allocate<Datum>(width), pg::allocate<bool>(width)};
    row.clear(width);
    return row;
}

Row Row::of(TupleTableSlot* slot) {
    if (slot->tts_nvalid < slot->tts_tupleDescriptor->natts) call(slot_getallattrs, slot);
    return {slot->tts_values, slot->tts_isnull};
}

void Row::set_text(int column, std::string_view text) const { set(column, text_datum(text)); }

std::string Row::as_text(int column) const { return nulls[column] ? "" : datum_text(values[column]); }

std::optional<int64> Row::optional_int64(int column) const {
    return nulls[column] ? std::nullopt : std::optional(as_int64(column));
}

std::optional<std::string> Row::optional_text(int column) const {
    return nulls[column] ? std::nullopt : std::optional(as_text(column));
}

TupleDesc describe(const Fields& fields) {
    if (count_of(fields) > MaxTupleAttributeNumber) {
        throw Error(ERRCODE_TOO_MANY_COLUMNS, "too many columns to load")
            .with_hint("Leave out the source columns that the load does not need.");
    }
    return call([&] {
        TupleDesc description = CreateTemplateTupleDesc(count_of(fields));
        AttrNumber number = 0;
        for (const Field& field : fields) {
            TupleDescInitEntry(description, ++number, field.name.c_str(), field.type, field.typmod, 0);
            if (field.collation != InvalidOid)
                TupleDescInitEntryCollation(description, number, field.collation);
        }
        return description;
    });
}

Fields fields_of(TupleDesc description) {
    Fields fields;
    for (int i = 0; i < description->natts; i++) {
        const FormData_pg_attribute* attribute = TupleDescAttr(description, i);
        fields.push_back({NameStr(attribute->attname), attribute->atttypid, attribute->atttypmod,
                          attribute->attcollation});
    }
    return fields;
}

TupleTableSlot* virtual_slot(TupleDesc description) {
    return call(MakeSingleTupleTableSlot, description, &TTSOpsVirtual);
}

RowStore::RowStore(TupleDesc description)
    : description_(description),
      tuples_(call(tuplestore_begin_heap, true, false, kilobytes_for(MemoryUse::Store))),
      slot_(minimal_slot(description)),
      context_(CurrentMemoryContext),
      row_context_(new_context()) {}

void RowStore::add(Row row) {
    call(tuplestore_putvalues, tuples_, description_, row.values, row.nulls);
    size_++;
}

void RowStore::add(std::initializer_list<Datum> values_none_null) {
    static bool none_null[MaxTupleAttributeNumber] = {};
    add(Row{const_cast<Datum*>(values_none_null.begin()), none_null});
}

void RowStore::add(TupleTableSlot* slot) {
    call(tuplestore_puttupleslot, tuples_, slot);
    size_++;
}

void RowStore::add(MinimalTuple tuple) {
    add(call(ExecStoreMinimalTuple, tuple, slot_, false));
    next_position_ = 0;
}

void RowStore::rewind() {
    call([&] {
        tuplestore_select_read_pointer(tuples_, 0);
        tuplestore_rescan(tuples_);
    });
    next_position_ = 0;
}

void RowStore::for_each(RowCallback visit) {
    for (int64 position = 0; position < size_; position++) visit_and_reset(row_context_, visit, at(position));
}

bool RowStore::is_in_order_of(int column) {
    int64 last = PG_INT64_MIN;
    for (int64 position = 0; position < size_; position++) {
        const int64 value = at(position).as_int64(column);
        if (value < std::exchange(last, value)) return false;
    }
    return true;
}

void RowStore::drain_by(int column, RowCallback visit) {
    if (is_in_order_of(column)) {
        for_each(visit);
        return clear();
    }
    RowSorter sorter(description_, {default_order(column, {"", INT8OID})}, MemoryUse::Sort);
    for_each([&](Row row) { sorter.add(row); });
    clear();
    sorter.drain(visit);
}

TupleTableSlot* RowStore::slot_at(int64 position) {
    if (position + 1 == next_position_) return slot_;
    if (position < next_position_ / 2 || next_position_ == 0) rewind();
    const Override<MemoryContext> current(CurrentMemoryContext, context_);
    call([&] {
        // A query that read the store has left its own read pointer selected.
        tuplestore_select_read_pointer(tuples_, 0);
        for (; next_position_ > position + 1; next_position_--) {
            CHECK_FOR_INTERRUPTS();
            if (!tuplestore_gettupleslot(tuples_, false, false, slot_))
                elog(ERROR, "read before the first row");
        }
        for (; next_position_ <= position; next_position_++) {
            CHECK_FOR_INTERRUPTS();
            if (!tuplestore_gettupleslot(tuples_, true, false, slot_)) elog(ERROR, "read past the last row");
        }
    });
    return slot_;
}

void RowStore::clear() {
    call([&] {
        ExecClearTuple(slot_);
        tuplestore_clear(tuples_);
    });
    size_ = next_position_ = 0;
}

SortKey default_order(int column, const Field& field) {
    Oid less_than = InvalidOid;
    call(get_sort_group_operators, field.type, true, false, false, &less_than, nullptr, nullptr, nullptr);
    return {column, less_than,
            field.collation != InvalidOid ? field.collation : call(get_typcollation, field.type)};
}

Oid equality_collation(Oid collation, Oid type) {
    // Not for every type: citext folds case by rules of its own.
    const bool is_plain_text =
        contains(std::initializer_list<Oid>{TEXTOID, VARCHAROID, BPCHAROID}, call(getBaseType, type));
    return is_plain_text && call(get_collation_isdeterministic, collation) ? C_COLLATION_OID : collation;
}

RowOrder::RowOrder(const SortKeys& keys)
    : support_(allocate<SortSupportData>(keys.size())), key_count_(count_of(keys)) {
    for (int i = 0; i < key_count_; i++) {
        support_[i].ssup_cxt = CurrentMemoryContext;
        support_[i].ssup_collation = keys[i].collation;
        support_[i].ssup_nulls_first = keys[i].nulls_first;
        support_[i].ssup_attno = static_cast<AttrNumber>(keys[i].column);
        call(PrepareSortSupportFromOrderingOp, keys[i].ordering, &support_[i]);
    }
}

int RowOrder::compare(Row left, Row right) const {
    return call([&] {
        for (int i = 0; i < key_count_; i++) {
            const int column = support_[i].ssup_attno;
            const int order = ApplySortComparator(left.values[column], left.nulls[column],
                                                  right.values[column], right.nulls[column], &support_[i]);
            if (order != 0) return order;
        }
        return 0;
    });
}

RowSorter::RowSorter(TupleDesc rows, const SortKeys& keys, MemoryUse use)
    : description_(rows),
      abbreviated_(columns_to_abbreviate(rows, keys)),
      hidden_columns_(abbreviated_.empty() ? 0 : 1),
      input_(virtual_slot(abbreviated_.empty() ? rows : with_abbreviation(rows))),
      output_(minimal_slot(input_->tts_tupleDescriptor)) {
    SortKeys all_keys(hidden_columns_, {0, Int8LessOperator});
    for (SortKey key : keys) {
        key.column += hidden_columns_;
        all_keys.push_back(key);
    }
    sort_ = begin_sort(input_->tts_tupleDescriptor, all_keys, use);
}

void RowSorter::add(Row row) {
    call([&] {
        ExecClearTuple(input_);
        const Row whole{input_->tts_values, input_->tts_isnull};
        if (!abbreviated_.empty()) whole.set_int64(0, abbreviation(row, abbreviated_));
        whole.from(hidden_columns_).take_all(row, description_->natts);
        tuplesort_puttupleslot(sort_, ExecStoreVirtualTuple(input_));
    });
    size_++;
}

std::optional<Row> RowSorter::next() {
    if (sort_ == nullptr) return std::nullopt;
    if (!std::exchange(sorted_, true)) call(tuplesort_performsort, sort_);
    if (call(tuplesort_gettupleslot, sort_, true, false, output_, nullptr))
        return Row::of(output_).from(hidden_columns_);
    call(tuplesort_end, std::exchange(sort_, nullptr));
    return std::nullopt;
}

void RowSorter::drain(RowCallback visit) {
    MemoryContext row_context = new_context();
    while (const std::optional<Row> row = next()) visit_and_reset(row_context, visit, *row);
    call(MemoryContextDelete, row_context);
}

KeptRow::KeptRow(TupleDesc description)
    : description_(description), context_(new_context()), row_(Row::allocate(description->natts)) {}

// The row may have values of the one that it replaces, so those are freed last.
void KeptRow::keep(Row row) {
    call([&] {
        MemoryContext old_values = context_->firstchild;
        MemoryContext caller = MemoryContextSwitchTo(
            AllocSetContextCreate(context_, "pg_loadguard row", ALLOCSET_DEFAULT_SIZES));
        copy_values(row_, row, description_);
        MemoryContextSwitchTo(caller);
        if (old_values != nullptr) MemoryContextDelete(old_values);
    });
}

void copy_values(Row to, Row from, TupleDesc description) {
    for (int i = 0; i < description->natts; i++) {
        const FormData_pg_attribute* attribute = TupleDescAttr(description, i);
        to.take(i, from, i);
        if (!to.nulls[i] && !attribute->attbyval)
            to.values[i] = datumCopy(from.values[i], false, attribute->attlen);
    }
}

}  // namespace loadguard::pg
