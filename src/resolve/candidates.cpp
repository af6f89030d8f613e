#include "resolve/candidates.hpp"

namespace loadguard {
namespace {

enum { kOrigin, kIsDelete, kIsUnordered, kFlaw, kSupplied, kOwnFields };

TupleDesc describe_candidates(pg::Fields fields) {
    append(fields, {{"_lg_origin", INT8OID},
                    {"_lg_is_delete", BOOLOID},
                    {"_lg_is_unordered", BOOLOID},
                    {"_lg_flaw", TEXTOID},
                    {"_lg_supplied", BYTEAOID}});
    return pg::describe(fields);
}

}  // namespace

Candidate KeyGroup::at(int64 index) {
    pg::check_for_interrupts();
    const pg::Row row = index == 0 ? first_.row() : rest_.at(index - 1);
    const pg::Row own = row.from(width_);
    Candidate candidate{row, Origin::unpack(own.as_int64(kOrigin)), own.as_bool(kIsDelete),
                        own.as_bool(kIsUnordered), own.optional_text(kFlaw)};
    if (!own.nulls[kSupplied]) candidate.supplied = ColumnSet::from_datum(own.values[kSupplied]);
    return candidate;
}

Candidates::Candidates(const pg::Fields& feed_fields, const pg::SortKeys& key, const pg::SortKeys& within_key)
    : width_(count_of(feed_fields)),
      key_order_(key),
      sorter_(describe_candidates(feed_fields), joined(key, within_key), pg::MemoryUse::Sort),
      row_(pg::Row::allocate(width_ + kOwnFields)) {}

void Candidates::add(const Candidate& candidate) {
    row_.take_all(candidate.row, width_);
    const pg::Row own = row_.from(width_);
    own.clear(kOwnFields);
    own.set_int64(kOrigin, candidate.origin.packed());
    own.set(kIsDelete, BoolGetDatum(candidate.is_delete));
    own.set(kIsUnordered, BoolGetDatum(candidate.is_unordered));
    if (candidate.flaw) own.set_text(kFlaw, *candidate.flaw);
    if (candidate.supplied) own.set(kSupplied, candidate.supplied->to_datum());
    sorter_.add(row_);
}

void Candidates::for_each_key(Callback<void(KeyGroup&)> visit) {
    KeyGroup group(sorter_.description(), width_);
    const auto finish_group = [&] {
        if (group.size_ > 0) visit(group);
        if (group.size_ > 1) group.rest_.clear();
        group.size_ = 0;
        group.counts_ = {};
    };
    sorter_.drain([&](pg::Row row) {
        if (group.size_ > 0 && key_order_.compare(row, group.first_row()) != 0) finish_group();
        group.counts_[static_cast<int>(Origin::unpack(row.as_int64(width_ + kOrigin)).kind)]++;
        group.size_++ == 0 ? group.first_.keep(row) : group.rest_.add(row);
    });
    finish_group();
}

}  // namespace loadguard
